"""A few float64 numbers as one value of compiled code, on which an elementwise rule runs unchanged.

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
from twinstep.rules.arithmetic import jitable

LANES = 4
WIDE = 8  # for long rows. A processor with narrower registers takes each operation in parts.

_INT = ir.IntType(32)


class _Lanes(types.Type):
    def __init__(self, count):
        super().__init__(f"Lanes{count}")
        self.count = count


class _Nought(types.Dummy):
    pass


_nought = _Nought("Nought")
register_model(_Nought)(models.OpaqueModel)


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager, kind):
        super().__init__(manager, kind, _packed(ir.VectorType(ir.DoubleType(), kind.count)))


@jitable
def padded(count: int) -> int:
    """`count`, rounded up to fill its last lanes."""
    return -(-count // WIDE) * WIDE


def aligned_zeros(rows: int, width: int) -> Array:
    """Zeros that start on a cache line, so that no load straddles two."""
    spare = np.zeros(rows * width + 8)
    start = -spare.ctypes.data // 8 % 8
    return spare[start : start + rows * width].reshape(rows, width)


def _packed(vector_type):
    return ir.LiteralStructType([vector_type], packed=True)  # so loads assume no alignment


def _pick(builder, vector, places):
    order = ir.Constant(ir.VectorType(_INT, len(places)), list(places))
    return builder.shuffle_vector(vector, vector, order)


def _spread(builder, scalar, count):
    empty = ir.Constant(ir.VectorType(scalar.type, count), ir.Undefined)
    return _pick(builder, builder.insert_element(empty, scalar, _INT(0)), [0] * count)


def _pack(builder, vector):
    return builder.insert_value(ir.Constant(_packed(vector.type), ir.Undefined), vector, 0)


def _shared(*kinds):
    """The type of the lanes among `kinds`, if the others are floats."""
    lanes = set(kinds) - {types.float64}
    return lanes.pop() if len(lanes) == 1 and all(isinstance(k, _Lanes) for k in lanes) else None


def _lanewise(kinds, compute):
    """The signature and generator of `compute(builder, *vectors)`. A float fills every lane."""
    if (result := _shared(*kinds)) is None:
        return None

    def generate(context, builder, signature, args):
        vectors = [
            builder.extract_value(arg, 0) if kind == result else _spread(builder, arg, result.count)
            for kind, arg in zip(kinds, args, strict=True)
        ]
        return _pack(builder, compute(builder, *vectors))

    return result(*kinds), generate


def _define(instruction, *operators):
    """Give an operator to lanes, among themselves and with scalars, and to the nought."""

    def compute(builder, a, b):
        return getattr(builder, instruction)(a, b, flags=["contract"])

    apply = intrinsic(lambda typing, a, b: _lanewise((a, b), compute))

    def choose(a, b):
        if _shared(a, b):
            return lambda a, b: apply(a, b)
        if b == _nought and instruction != "fdiv":
            return (lambda a, b: b) if instruction == "fmul" else (lambda a, b: a)
        if a == _nought and instruction in ("fadd", "fmul"):
            return (lambda a, b: a) if instruction == "fmul" else (lambda a, b: b)
        return None

    for function in operators:
        overload(function)(choose)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub)
_define("fmul", operator.mul)
_define("fdiv", operator.truediv)


def _choose(builder, a, b, then, otherwise):
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


@intrinsic
def if_less(typing, a, b, then, otherwise):
    """In each lane, `then if a < b else otherwise`."""
    return _lanewise((a, b, then, otherwise), _choose)


@intrinsic
def least(typing, a, b):
    return _lanewise((a, b), lambda builder, a, b: _choose(builder, a, b, a, b))


@intrinsic
def most(typing, a, b):
    return _lanewise((a, b), lambda builder, a, b: _choose(builder, b, a, a, b))


@intrinsic
def root(typing, value):
    def compute(builder, vector):
        kind, name = ir.FunctionType(vector.type, [vector.type]), f"llvm.sqrt.v{value.count}f64"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [vector])

    return _lanewise((value,), compute)


def _across(combine):
    """A reduction of the lanes, in a fixed order, that leaves its result in every lane."""

    def compute(builder, vector):
        count = distance = vector.type.count
        while distance := distance // 2:
            partners = _pick(builder, vector, [lane ^ distance for lane in range(count)])
            vector = combine(builder, vector, partners)
        return vector

    return intrinsic(lambda typing, value: _lanewise((value,), compute))


total = _across(lambda builder, a, b: builder.fadd(a, b))
largest = _across(lambda builder, a, b: _choose(builder, b, a, a, b))


@intrinsic
def first_lane(typing, value):
    def generate(context, builder, signature, args):
        return builder.extract_element(builder.extract_value(args[0], 0), _INT(0))

    return types.float64(value), generate


@intrinsic
def zero(typing):
    """−0 in each of `LANES` lanes: unlike +0, adding it compiles to nothing."""

    def generate(context, builder, signature, args):
        return _pack(builder, ir.VectorType(ir.DoubleType(), LANES)([-0.0] * LANES))

    return _Lanes(LANES)(), generate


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
def as_lanes(typing, pointers, count):
    """A tuple of pointers to float64, as pointers to a constant `count` of lanes."""
    if not isinstance(count, types.IntegerLiteral):
        return None
    result = types.UniTuple(types.CPointer(_Lanes(count.literal_value)), len(pointers))

    def generate(context, builder, signature, args):
        kind = context.get_value_type(result.dtype)
        items = [builder.bitcast(item, kind) for item in cgutils.unpack_tuple(builder, args[0])]
        return context.make_tuple(builder, result, items)

    return result(pointers, count), generate


@intrinsic
def leading(typing, pointer, index, count):
    """The first `count` numbers of `pointer[index]`, then zeros. Nothing past them is read."""
    lanes = pointer.dtype.count
    vector = ir.VectorType(ir.DoubleType(), lanes)

    def generate(context, builder, signature, args):
        places = ir.Constant(ir.VectorType(args[2].type, lanes), list(range(lanes)))
        mask = builder.icmp_signed("<", places, _spread(builder, args[2], lanes))
        address = builder.bitcast(builder.gep(args[0], [args[1]]), vector.as_pointer())
        kind = ir.FunctionType(vector, [address.type, _INT, mask.type, vector])
        load = cgutils.get_or_insert_function(builder.module, kind, f"llvm.masked.load.v{lanes}f64")
        return _pack(builder, builder.call(load, [address, _INT(1), mask, vector(None)]))

    return pointer.dtype(pointer, types.intp, types.intp), generate
