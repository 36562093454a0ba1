// How raw.py gets into a module: the parameters of a kernel and a way to call it, both derived
// from its C++ type, and the module's dynamic shared memory.
#pragma once

#include <type_traits>
#include <utility>

#include "interface.h"

extern "C" {

// build.py links every `extern __shared__` array to this one, just past its front margin.
alignas(16) thread_local char
    emu_dynamic_shared[emu::kDynamicSharedCapacity + 2 * emu::kDynamicSharedMargin];

// Being thread-local, it has a different address in each Python thread.
char* emu_dynamic_shared_address() {
  return emu_dynamic_shared + emu::kDynamicSharedMargin;
}

}  // extern "C"

namespace emu {

template <class T>
constexpr Parameter describe() {
  if constexpr (std::is_pointer_v<T>) {
    using Item = std::remove_pointer_t<T>;
    const Parameter item = describe<std::remove_cv_t<Item>>();
    return {item.kind, item.itemsize, true, !std::is_const_v<Item>};
  } else if constexpr (std::is_void_v<T>) {
    return {'V'};
  } else if constexpr (std::is_class_v<T>) {
    return describe<decltype(T::x)>();  // a float4* takes an array of float
  } else if constexpr (std::is_same_v<T, bool>) {
    return {'b', 1};
  } else if constexpr (std::is_floating_point_v<T>) {
    return {'f', sizeof(T)};
  } else {
    return {std::is_signed_v<T> ? 'i' : 'u', sizeof(T)};
  }
}

template <class... Args>
const Parameter* parameters(void (*)(Args...)) {
  static_assert((!std::is_class_v<Args> && ...), "structs as kernel arguments are not emulated");
  static constexpr Parameter list[] = {describe<Args>()..., {}};
  return list;
}

// Not instrumented: the arguments lie in Python's memory, which kernels may not read.
template <class... Args, std::size_t... I>
__attribute__((no_sanitize("thread"), noinline)) void call(void (*kernel)(Args...), void** values,
                                                           std::index_sequence<I...>) {
  kernel(*static_cast<Args*>(values[I])...);
}

template <class... Args>
void call(void (*kernel)(Args...), void** values) {
  call(kernel, values, std::index_sequence_for<Args...>{});
}

}  // namespace emu
