"""Four float64 numbers as one value of compiled code, on which an elementwise rule runs unchanged.

LLVM's own vectoriser pays for overlap checks and a scalar tail on every row, which costs more than
the arithmetic when rows are short. Rows padded to whole lanes need neither.
"""
# mypy: allow-untyped-defs, allow-untyped-calls, allow-untyped-decorators

import operator

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from twinstep.loops.chunk import Array
from twinstep.loops.memory import intrinsic

LANES = 4

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_PACKED = ir.LiteralStructType([_VECTOR], packed=True)  # so loads assume no alignment
_INT = ir.IntType(32)


class _Lanes(types.Type):
    pass


class _Nought(types.Dummy):
    pass


_lanes, _nought = _Lanes("Lanes"), _Nought("Nought")
register_model(_Nought)(models.OpaqueModel)


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager, kind):
        super().__init__(manager, kind, _PACKED)


def padded(count: int) -> int:
    """`count`, rounded up to fill its last lanes."""
    return -(-count // LANES) * LANES


def aligned_zeros(rows: int, width: int) -> Array:
    """Zeros that start on a cache line, so that no load straddles two."""
    spare = np.zeros(rows * width + 8)
    start = -spare.ctypes.data // 8 % 8
    return spare[start : start + rows * width].reshape(rows, width)


def _pick(builder, vector, places):
    order = ir.Constant(ir.VectorType(_INT, len(places)), list(places))
    return builder.shuffle_vector(vector, vector, order)


def _spread(builder, scalar):
    empty = ir.Constant(ir.VectorType(scalar.type, LANES), ir.Undefined)
    return _pick(builder, builder.insert_element(empty, scalar, _INT(0)), [0] * LANES)


def _pack(builder, vector):
    return builder.insert_value(ir.Constant(_PACKED, ir.Undefined), vector, 0)


def _define(instruction, *operators):
    """Give an operator to lanes, among themselves and with scalars, and to the nought."""

    @intrinsic
    def apply(typing, a, b):
        def generate(context, builder, signature, args):
            vectors = [
                builder.extract_value(arg, 0) if kind == _lanes else _spread(builder, arg)
                for kind, arg in zip(signature.args, args, strict=True)
            ]
            return _pack(builder, getattr(builder, instruction)(*vectors, flags=["contract"]))

        return _lanes(a, b), generate

    def choose(a, b):
        if _lanes in (a, b) and {a, b} <= {_lanes, types.float64}:
            return lambda a, b: apply(a, b)
        if b == _nought:
            return (lambda a, b: b) if instruction == "fmul" else (lambda a, b: a)
        if a == _nought and instruction != "fsub":
            return (lambda a, b: a) if instruction == "fmul" else (lambda a, b: b)
        return None

    for function in operators:
        overload(function)(choose)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub)
_define("fmul", operator.mul)


@intrinsic
def total(typing, value):
    """The sum of the lanes, in a fixed order, in every lane."""

    def generate(context, builder, signature, args):
        vector, distance = builder.extract_value(args[0], 0), LANES
        while distance := distance // 2:
            partners = _pick(builder, vector, [lane ^ distance for lane in range(LANES)])
            vector = builder.fadd(vector, partners)
        return _pack(builder, vector)

    return _lanes(_lanes), generate


@intrinsic
def first_lane(typing, value):
    def generate(context, builder, signature, args):
        return builder.extract_element(builder.extract_value(args[0], 0), _INT(0))

    return types.float64(_lanes), generate


@intrinsic
def zero(typing):
    """−0 in every lane: unlike +0, adding it compiles to nothing."""

    def generate(context, builder, signature, args):
        return _pack(builder, _VECTOR([-0.0] * LANES))

    return _lanes(), generate


@intrinsic
def nought(typing):
    """A zero that the compiler knows of: the terms that it multiplies are never computed."""
    return _nought(), lambda context, *_: context.get_dummy_value()


@intrinsic
def prefetch(typing, pointer, index):
    """Start fetching `pointer[index]` into the cache. The address need not be valid."""

    def generate(context, builder, signature, args):
        address = builder.bitcast(builder.gep(args[0], [args[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        call = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(call, [address, _INT(0), _INT(2), _INT(1)])
        return context.get_dummy_value()

    return types.none(pointer, types.intp), generate


@intrinsic(prefer_literal=True)
def local(typing, count):
    """Room for a constant `count` of lanes that nothing else can reach, so registers may serve."""
    if not isinstance(count, types.IntegerLiteral):
        return None

    def generate(context, builder, signature, args):
        room = cgutils.alloca_once(builder, ir.ArrayType(_PACKED, count.literal_value))
        return builder.bitcast(room, _PACKED.as_pointer())

    return types.CPointer(_lanes)(count), generate


@intrinsic
def as_lanes(typing, pointers):
    """A tuple of pointers to float64, as pointers to lanes."""
    result = types.UniTuple(types.CPointer(_lanes), len(pointers))

    def generate(context, builder, signature, args):
        kind = context.get_value_type(result.dtype)
        items = [builder.bitcast(item, kind) for item in cgutils.unpack_tuple(builder, args[0])]
        return context.make_tuple(builder, result, items)

    return result(pointers), generate


@intrinsic
def leading(typing, pointer, index, count):
    """The first `count` numbers of `pointer[index]`, then zeros. Nothing past them is read."""

    def generate(context, builder, signature, args):
        places = ir.Constant(ir.VectorType(args[2].type, LANES), list(range(LANES)))
        mask = builder.icmp_signed("<", places, _spread(builder, args[2]))
        address = builder.bitcast(builder.gep(args[0], [args[1]]), _VECTOR.as_pointer())
        kind = ir.FunctionType(_VECTOR, [address.type, _INT, mask.type, _VECTOR])
        load = cgutils.get_or_insert_function(builder.module, kind, f"llvm.masked.load.v{LANES}f64")
        return _pack(builder, builder.call(load, [address, _INT(1), mask, _VECTOR(None)]))

    return _lanes(pointer, types.intp, types.intp), generate
