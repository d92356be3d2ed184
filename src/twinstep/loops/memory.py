"""Reading and writing a rule's state, whatever its number of fields, through raw pointers.

Pointers carry no reference counts, which lets LLVM vectorise the loops that use them. These
functions exist only in compiled code; their Python bodies are numba's code generators.
"""
# mypy: allow-untyped-defs, allow-untyped-calls, allow-untyped-decorators

from typing import Any

from numba import extending, types
from numba.core import cgutils

intrinsic: Any = extending.intrinsic  # callers do not pass a generator's first argument


@intrinsic(prefer_literal=True)
def read_tuple(typing, array, start, count):
    """`count` elements of a contiguous vector, from `start`. `count` is a constant."""
    if not isinstance(count, types.IntegerLiteral):
        return None
    result = types.UniTuple(array.dtype, count.literal_value)

    def generate(context, builder, signature, args):
        first = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
        items = [builder.load(cgutils.gep(builder, first, k)) for k in range(result.count)]
        return context.make_tuple(builder, result, items)

    return result(array, types.intp, count), generate


@intrinsic
def pointers(typing, addresses, like, start):
    """Pointers to element `start` at each integer address, for numbers of the type of `like`."""
    result = types.UniTuple(types.CPointer(like), len(addresses))

    def generate(context, builder, signature, args):
        kind = context.get_value_type(result.dtype)
        bases = [builder.inttoptr(item, kind) for item in cgutils.unpack_tuple(builder, args[0])]
        return context.make_tuple(builder, result, [builder.gep(base, [args[2]]) for base in bases])

    return result(addresses, like, types.intp), generate


@intrinsic
def data_of(typing, arrays, start):
    """Pointers to element `start` of each contiguous array. The caller keeps the arrays alive."""
    if any(array.layout != "C" for array in arrays):
        return None
    result = types.Tuple([types.CPointer(array.dtype) for array in arrays])

    def generate(context, builder, signature, args):
        items = zip(arrays, cgutils.unpack_tuple(builder, args[0]), strict=True)
        data = [context.make_array(kind)(context, builder, item).data for kind, item in items]
        return context.make_tuple(builder, result, [builder.gep(base, [args[1]]) for base in data])

    return result(arrays, types.intp), generate


@intrinsic
def shifted(typing, fields, start):
    """Pointers to element `start` of each field."""

    def generate(context, builder, signature, args):
        moved = [builder.gep(field, [args[1]]) for field in cgutils.unpack_tuple(builder, args[0])]
        return context.make_tuple(builder, fields, moved)

    return fields(fields, types.intp), generate


@intrinsic
def local_pairs(typing, fields):
    """Room for two elements of each field on the stack, which LLVM turns into registers."""

    def generate(context, builder, signature, args):
        rooms = [cgutils.alloca_once(builder, context.get_value_type(f.dtype), 2) for f in fields]
        return context.make_tuple(builder, fields, rooms)

    return fields(fields), generate


@intrinsic
def load(typing, fields, index):
    """Element `index` of each field."""
    result = types.Tuple([field.dtype for field in fields])

    def generate(context, builder, signature, args):
        places = [builder.gep(field, [args[1]]) for field in cgutils.unpack_tuple(builder, args[0])]
        return context.make_tuple(builder, result, [builder.load(place) for place in places])

    return result(fields, types.intp), generate


@intrinsic
def store(typing, fields, index, values):
    """Write `values` to element `index` of the leading fields."""

    def generate(context, builder, signature, args):
        targets = cgutils.unpack_tuple(builder, args[0])
        for k, value in enumerate(cgutils.unpack_tuple(builder, args[2])):
            value = context.cast(builder, value, values[k], fields[k].dtype)
            builder.store(value, builder.gep(targets[k], [args[1]]))
        return context.get_dummy_value()

    return types.none(fields, types.intp, values), generate


@intrinsic(prefer_literal=True)
def rows_from(typing, pointer, start, width, count):
    """Pointers to `count` rows of `width` elements, from element `start`. `count` is a constant."""
    if not isinstance(count, types.IntegerLiteral):
        return None
    result = types.UniTuple(pointer, count.literal_value)

    def generate(context, builder, signature, args):
        rows = [builder.gep(args[0], [args[1]])]
        while len(rows) < result.count:
            rows.append(builder.gep(rows[-1], [args[2]]))
        return context.make_tuple(builder, result, rows)

    return result(pointer, types.intp, types.intp, count), generate
