// Included before unchanged CUDA source, to make it C++ that g++ accepts.
// It avoids the large standard headers, which would take longer to compile than most kernels.
#pragma once

#include "entry.h"
#include "interface.h"
#include "intrinsics.h"
#include "maths.h"

// Inlines everything, because g++ does not instrument structs passed to or returned from a call.
#define __global__ __attribute__((flatten))
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline
#define __restrict__            // would let g++ keep a value in a register across a barrier
#define __launch_bounds__(...)  // enforced by raw.py, from what NVRTC reports
#define __align__(n) __attribute__((aligned(n)))
// Unlike `static`, this may follow `extern`; and it gathers all shared memory in one block.
#define __shared__ thread_local

// Constant as far as any one fiber can tell.
extern "C" const uint3 threadIdx, blockIdx, blockDim, gridDim;
constexpr int warpSize = 32;
using size_t = decltype(sizeof 0);

#define EMU_VECTOR_TYPES(T, NAME)                              \
  struct alignas(2 * sizeof(T)) NAME##2 {                      \
    T x, y;                                                    \
  };                                                           \
  struct alignas(sizeof(T) > 4 ? 16 : 4 * sizeof(T)) NAME##4 { \
    T x, y, z, w;                                              \
  };                                                           \
  inline NAME##2 make_##NAME##2(T x, T y) {                    \
    return {x, y};                                             \
  }                                                            \
  inline NAME##4 make_##NAME##4(T x, T y, T z, T w) {          \
    return {x, y, z, w};                                       \
  }

EMU_VECTOR_TYPES(float, float)
EMU_VECTOR_TYPES(double, double)
EMU_VECTOR_TYPES(int, int)
EMU_VECTOR_TYPES(unsigned, uint)
EMU_VECTOR_TYPES(unsigned short, ushort)
EMU_VECTOR_TYPES(unsigned char, uchar)
EMU_VECTOR_TYPES(long long, longlong)

// Plain loops, because the C library's versions are not instrumented.
inline void* memcpy(void* target, const void* source, size_t bytes) {
  for (size_t i = 0; i < bytes; i++) {
    static_cast<char*>(target)[i] = static_cast<const char*>(source)[i];
  }
  return target;
}

inline void* memset(void* target, int value, size_t bytes) {
  for (size_t i = 0; i < bytes; i++) {
    static_cast<char*>(target)[i] = value;
  }
  return target;
}
