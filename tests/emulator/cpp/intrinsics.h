// CUDA's barriers, warp calls, atomics and bit operations.
#pragma once

#include <type_traits>

#include "interface.h"

namespace emu {

// Not instrumented: the values lie in the runtime's memory, which kernels may not read.
__attribute__((no_sanitize("thread"), noinline)) inline u64 lane_value(const u64* lanes, int lane) {
  return lanes[lane];
}

template <class T>
using BitsOf = std::conditional_t<sizeof(T) == 8, u64, u32>;

template <class T>
inline auto shuffle(WarpCall call, u32 mask, T value, int source_lane) {
  const auto promoted = +value;  // CUDA has no overloads for types narrower than int
  using Promoted = decltype(+value);
  const u64* lanes = exchange(call, mask, __builtin_bit_cast(BitsOf<Promoted>, promoted));
  return __builtin_bit_cast(Promoted, BitsOf<Promoted>(lane_value(lanes, source_lane)));
}

// Not instrumented: the access is checked as one atomic, not as a read and a write.
template <class T, class Update>
__attribute__((no_sanitize("thread"), noinline)) T read_modify_write(T* address, Update update) {
  const T old = *address;
  *address = update(old);
  return old;
}

template <class T, class Update>
inline T atomic(T* address, Update update) {
  check_atomic(address, sizeof(T));
  return read_modify_write(address, update);
}

}  // namespace emu

// The line number tells the scheduler whether all threads wait at the same barrier.
#define __syncthreads() ((void)emu::barrier(__LINE__, false))
#define __syncthreads_count(...) emu::barrier(__LINE__, int(__VA_ARGS__))
#define __syncthreads_or(...) int(emu::barrier(__LINE__, int(__VA_ARGS__)) > 0)
#define __syncthreads_and(...) int(emu::barrier(__LINE__, !int(__VA_ARGS__)) == 0)

inline void __syncwarp(unsigned mask = ~0u) {
  emu::exchange(emu::WarpCall::sync, mask, 0);
}

template <class T>
inline auto __shfl_sync(unsigned mask, T value, int source, int width = 32) {
  const int first = emu::lane() & -width;
  return emu::shuffle(emu::WarpCall::shuffle, mask, value, first + (source & (width - 1)));
}

template <class T>
inline auto __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32) {
  const int lane = emu::lane();
  const int source = lane % width >= int(delta) ? lane - delta : lane;
  return emu::shuffle(emu::WarpCall::shuffle_up, mask, value, source);
}

template <class T>
inline auto __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32) {
  const int lane = emu::lane();
  const int source = lane % width + int(delta) < width ? lane + delta : lane;
  return emu::shuffle(emu::WarpCall::shuffle_down, mask, value, source);
}

template <class T>
inline auto __shfl_xor_sync(unsigned mask, T value, int lane_mask, int width = 32) {
  const int lane = emu::lane();
  const int source = (lane ^ lane_mask) < (lane & -width) + width ? lane ^ lane_mask : lane;
  return emu::shuffle(emu::WarpCall::shuffle_xor, mask, value, source);
}

inline unsigned __ballot_sync(unsigned mask, int predicate) {
  const emu::u64* lanes = emu::exchange(emu::WarpCall::ballot, mask, predicate != 0);
  unsigned votes = 0;
  for (int lane = 0; lane < 32; lane++) {
    votes |= unsigned(emu::lane_value(lanes, lane) == 1) << lane;
  }
  return votes;
}

inline int __any_sync(unsigned mask, int predicate) {
  return __ballot_sync(mask, predicate) != 0;
}

inline int __all_sync(unsigned mask, int predicate) {
  return __ballot_sync(mask, !predicate) == 0;
}

#define EMU_ATOMIC(NAME, T, RESULT)                                  \
  inline T NAME(T* address, T value) {                               \
    return emu::atomic(address, [=](T old) -> T { return RESULT; }); \
  }

// The addition is unsigned because it wraps around on a GPU.
#define EMU_INTEGER_ATOMICS(T)                                                         \
  EMU_ATOMIC(atomicAdd, T, emu::u64(old) + emu::u64(value))                            \
  EMU_ATOMIC(atomicSub, T, emu::u64(old) - emu::u64(value))                            \
  EMU_ATOMIC(atomicMin, T, value < old ? value : old)                                  \
  EMU_ATOMIC(atomicMax, T, value > old ? value : old)                                  \
  EMU_ATOMIC(atomicAnd, T, old & value)                                                \
  EMU_ATOMIC(atomicOr, T, old | value)                                                 \
  EMU_ATOMIC(atomicExch, T, value)                                                     \
  inline T atomicCAS(T* address, T expected, T value) {                                \
    return emu::atomic(address, [=](T old) { return old == expected ? value : old; }); \
  }

EMU_INTEGER_ATOMICS(int)
EMU_INTEGER_ATOMICS(unsigned)
EMU_INTEGER_ATOMICS(long long)  // NVRTC refuses those that CUDA lacks
EMU_INTEGER_ATOMICS(unsigned long long)
EMU_ATOMIC(atomicAdd, float, old + value)
EMU_ATOMIC(atomicAdd, double, old + value)

template <class T>
inline T __ldg(const T* address) {
  return *address;
}

#define EMU_INTRINSIC(RESULT, NAME, ARGUMENT, EXPRESSION) \
  inline RESULT NAME(ARGUMENT x) {                        \
    return EXPRESSION;                                    \
  }
#define EMU_BIT_CAST(RESULT, NAME, ARGUMENT) \
  EMU_INTRINSIC(RESULT, NAME, ARGUMENT, __builtin_bit_cast(RESULT, x))

EMU_INTRINSIC(int, __popc, unsigned, __builtin_popcount(x))
EMU_INTRINSIC(int, __popcll, unsigned long long, __builtin_popcountll(x))
EMU_INTRINSIC(int, __ffs, int, __builtin_ffs(x))
EMU_INTRINSIC(int, __ffsll, long long, __builtin_ffsll(x))
EMU_INTRINSIC(int, __clz, int, x ? __builtin_clz(x) : 32)
EMU_INTRINSIC(int, __clzll, long long, x ? __builtin_clzll(x) : 64)
EMU_INTRINSIC(unsigned long long, __double2ull_rn, double, (unsigned long long)__builtin_rint(x))
EMU_BIT_CAST(int, __float_as_int, float)
EMU_BIT_CAST(unsigned, __float_as_uint, float)
EMU_BIT_CAST(float, __int_as_float, int)
EMU_BIT_CAST(float, __uint_as_float, unsigned)
EMU_BIT_CAST(long long, __double_as_longlong, double)
EMU_BIT_CAST(double, __longlong_as_double, long long)
