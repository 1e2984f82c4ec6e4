"""Turns a kernel into object code. Only a first run imports this module, and with it Numba."""

import operator
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba import extending, types

from textfeed._base.kernels import bounds, primitives
from textfeed._base.kernels.arrays import element_types
from textfeed._base.kernels.numba_settings import lowering_only

_I8, _I16, _I32, _I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
_BYTES = ir.VectorType(_I8, 64)
_registered_helpers: set[Callable[..., Any]] = set()


def _define(primitive: Any, emit: Callable[..., Any]) -> None:
    """Make calls of `primitive` emit code. Every argument reaches `emit` as a 64-bit integer."""

    def type_call(context: Any) -> Any:
        return lambda first, second=None, third=None: types.int64

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        integers = [
            builder.ptrtoint(value, _I64)
            if isinstance(kind, types.CPointer)
            else context.cast(builder, value, kind, types.int64)
            for value, kind in zip(values, signature.args, strict=True)
        ]
        result = emit(builder, *integers)
        return result if result.type == _I64 else _I64(0)

    extending.type_callable(primitive)(type_call)
    extending.lower_builtin(primitive, types.VarArg(types.Any))(lower)


def _at(builder: Any, address: Any, kind: Any = _I8) -> Any:
    _check(builder, _I64(0), address, _I64(64 if kind is _BYTES else kind.width // 8))
    return _pointer(builder, address, kind)


def _pointer(builder: Any, address: Any, kind: Any = _I8) -> Any:
    return builder.inttoptr(address, kind.as_pointer())


def _check(builder: Any, base: Any, address: Any, size: Any) -> None:
    """In the test mode, the bytes must lie in a region, and in one that begins at `base` unless that is 0."""
    if not bounds.IS_ON:
        return
    module, kind = builder.module, ir.FunctionType(ir.VoidType(), [_I64] * 3)
    check = module.globals.get("check_bounds") or ir.Function(module, kind, "check_bounds")
    builder.call(check, [base, address, size])
    if check.blocks:
        return
    check.linkage, (base, address, size) = "internal", check.args
    check.attributes.add("noinline")
    inner, regions = ir.IRBuilder(check.append_basic_block()), ir.GlobalVariable(module, _I64, bounds.REGIONS)
    counter, loop = inner.alloca(_I64), check.append_basic_block()
    inner.store(_I64(0), counter)
    inner.branch(loop)
    inner.position_at_end(loop)
    with inner.if_then(inner.icmp_signed("<", index := inner.load(counter), inner.load(regions))):
        first = inner.add(inner.shl(index, _I64(1)), _I64(1))
        start, end = (inner.load(inner.gep(regions, [inner.add(first, _I64(each))])) for each in (0, 1))
        is_its = inner.or_(inner.icmp_signed("==", base, _I64(0)), inner.icmp_signed("==", base, start))
        fits = inner.and_(
            inner.icmp_signed("<=", start, address), inner.icmp_unsigned("<=", size, inner.sub(end, address))
        )
        fits = inner.and_(inner.and_(is_its, fits), inner.icmp_signed("<=", address, end))
        with inner.if_then(inner.or_(fits, inner.icmp_signed("==", size, _I64(0)))):
            inner.ret_void()
        inner.store(inner.add(index, _I64(1)), counter)
        inner.branch(loop)
    inner.call(ir.Function(module, kind, bounds.MISSED), check.args)
    inner.ret_void()


class _CheckedPointer(types.CPointer):  # type: ignore[misc]
    """An array argument in the test mode."""

    @property
    def key(self) -> Any:
        return self.dtype, "checked"


def _checked_item(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    pointer, index, *stored = values
    item, kind = builder.gep(pointer, [index]), signature.args[0].dtype
    _check(builder, builder.ptrtoint(pointer, _I64), builder.ptrtoint(item, _I64), _I64(kind.bitwidth // 8))
    if not stored:
        return builder.load(item)
    builder.store(context.cast(builder, stored[0], signature.args[2], kind), item)
    return context.get_dummy_value()


extending.register_model(_CheckedPointer)(extending.models.PointerModel)
extending.lower_builtin(operator.getitem, _CheckedPointer, types.Integer)(_checked_item)
extending.lower_builtin(operator.setitem, _CheckedPointer, types.Integer, types.Any)(_checked_item)


def _load(kind: Any) -> Callable[..., Any]:
    return lambda builder, address: builder.zext(builder.load(_at(builder, address, kind), align=1), _I64)


def _store(kind: Any) -> Callable[..., Any]:
    return lambda builder, address, value: builder.store(
        builder.trunc(value, kind), _at(builder, address, kind), align=1
    )


def _byte_mask(test: Callable[[Any, Any, Any], Any]) -> Callable[..., Any]:
    def emit(builder: Any, address: Any, byte: Any) -> Any:
        first = builder.insert_element(_BYTES(None), builder.trunc(byte, _I8), _I32(0))
        everywhere = builder.shuffle_vector(first, first, ir.VectorType(_I32, 64)(None))
        loaded = builder.load(_at(builder, address, _BYTES), align=1)
        return builder.bitcast(test(builder, loaded, everywhere), _I64)

    return emit


def _share_bits(builder: Any, one: Any, other: Any) -> Any:
    return builder.icmp_unsigned("!=", builder.and_(one, other), _BYTES(None))


def _call(builder: Any, name: str, *arguments: Any) -> Any:
    kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
    return builder.call(builder.module.declare_intrinsic(name, fnty=kind), arguments)


def _copy(builder: Any, to: Any, source: Any, count: Any) -> Any:
    not_volatile = ir.IntType(1)(0)
    for address in (to, source):
        _check(builder, _I64(0), address, count)
    pointers = _pointer(builder, to), _pointer(builder, source)
    return _call(builder, "llvm.memcpy.p0.p0.i64", *pointers, count, not_volatile)


def _prefetch(builder: Any, address: Any) -> Any:
    for_reading, keep_close, as_data = _I32(0), _I32(3), _I32(1)
    return _call(builder, "llvm.prefetch.p0", _pointer(builder, address), for_reading, keep_close, as_data)


def _random_bits(builder: Any, key: Any, draw: Any) -> Any:
    """SplitMix64. Saved loader states rely on these exact numbers."""
    value = builder.add(key, builder.mul(builder.add(draw, _I64(1)), _I64(0x9E3779B97F4A7C15)))
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        value = builder.mul(builder.xor(value, builder.lshr(value, _I64(shift))), _I64(factor))
    return builder.lshr(value, _I64(1))


def _random_below(builder: Any, key: Any, draw: Any, limit: Any) -> Any:
    wide = ir.IntType(128)
    product = builder.mul(builder.zext(_random_bits(builder, key, draw), wide), builder.zext(limit, wide))
    return builder.trunc(builder.lshr(product, wide(63)), _I64)


_define(primitives.random_bits, _random_bits)
_define(primitives.random_below, _random_below)
_define(primitives.address_of, lambda builder, address: address)
_define(primitives.load_u8, _load(_I8))
_define(primitives.load_u16, _load(_I16))
_define(primitives.load_u32, _load(_I32))
_define(primitives.load_i64, _load(_I64))
_define(primitives.store_u16, _store(_I16))
_define(primitives.store_u32, _store(_I32))
_define(primitives.store_i64, _store(_I64))
_define(primitives.copy_bytes, _copy)
_define(primitives.prefetch, _prefetch)
_define(primitives.shift_right, lambda builder, value, bits: builder.lshr(value, bits))
_define(primitives.trailing_zeros, lambda builder, value: builder.cttz(value, ir.IntType(1)(0)))
_define(primitives.bytes_equal, _byte_mask(lambda builder, *both: builder.icmp_unsigned("==", *both)))
_define(primitives.bytes_below, _byte_mask(lambda builder, *both: builder.icmp_unsigned("<", *both)))
_define(primitives.bytes_with, _byte_mask(_share_bits))


def lower_kernel(function: Callable[..., int], helpers: list[Callable[..., Any]], symbol: str) -> str:
    """Unoptimized LLVM IR that exports `function` as `symbol`, and suits any 64-bit processor and system."""
    # NumPy's error model leaves out the check for division by zero, and so every path that raises.
    options = {"error_model": "numpy", "forceinline": True}
    for helper in set(helpers) - _registered_helpers:
        extending.register_jitable(**options)(helper)
        _registered_helpers.add(helper)
    pointer = _CheckedPointer if bounds.IS_ON else types.CPointer
    arguments = [pointer(getattr(types, name)) if name else types.int64 for name in element_types(function)]
    with lowering_only():
        compiled = numba.cfunc(types.int64(*arguments), **options)(function)

    module = llvm.parse_assembly(compiled.inspect_llvm())
    for defined in (*module.functions, *module.global_variables):
        if defined.name == compiled.native_name:
            defined.name = symbol
        elif not defined.is_declaration:
            defined.linkage = "internal"
    return str(module)


def object_code(lowered: str, machine: Any, name: str) -> bytes:
    """What `lower_kernel` gave for the kernel `name`, as code that needs nothing of Numba or Python."""
    module = llvm.parse_assembly(lowered)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    # The calls that LLVM adds are not among these. They go to the system's C library, which is always loaded.
    of_numba = _declared(module) - {bounds.MISSED}
    for _ in range(2):  # Like Numba, which optimizes each function and then the whole. Some loops need both.
        builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=3))
        builder.getModulePassManager().run(module, builder)
    if foreign := sorted(_declared(module) & of_numba):
        raise TypeError(f"kernel {name} can raise, allocates or needs Numba: it calls {', '.join(foreign)}")
    return bytes(machine.emit_object(module))


def _declared(module: Any) -> set[str]:
    names = (each.name for each in module.functions if each.is_declaration)
    return {name for name in names if not name.startswith("llvm.")}
