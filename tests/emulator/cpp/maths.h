// CUDA's maths functions, on g++'s built-ins. Overloads that CUDA lacks do no harm, because NVRTC
// has accepted the source first.
#pragma once

#include <type_traits>

namespace emu {

// As in <cmath>: float if all arguments are float, else double.
template <class... Args>
constexpr bool kAllFloat = (std::is_same_v<Args, float> && ...);

}  // namespace emu

#define EMU_MATHS(NAME)                         \
  template <class... Args>                      \
  inline auto NAME(Args... args) {              \
    if constexpr (emu::kAllFloat<Args...>) {    \
      return __builtin_##NAME##f(args...);      \
    } else {                                    \
      return __builtin_##NAME(double(args)...); \
    }                                           \
  }                                             \
  template <class... Args>                      \
  inline auto NAME##f(Args... args) {           \
    return __builtin_##NAME##f(float(args)...); \
  }

EMU_MATHS(ceil)
EMU_MATHS(copysign)
EMU_MATHS(exp)
EMU_MATHS(exp2)
EMU_MATHS(expm1)
EMU_MATHS(fabs)
EMU_MATHS(floor)
EMU_MATHS(fma)
EMU_MATHS(fmax)
EMU_MATHS(fmin)
EMU_MATHS(fmod)
EMU_MATHS(llrint)
EMU_MATHS(log)
EMU_MATHS(log10)
EMU_MATHS(log1p)
EMU_MATHS(log2)
EMU_MATHS(nextafter)
EMU_MATHS(pow)
EMU_MATHS(rint)
EMU_MATHS(round)
EMU_MATHS(sqrt)
EMU_MATHS(trunc)

#define EMU_CLASSIFY(NAME)      \
  inline bool NAME(double x) {  \
    return __builtin_##NAME(x); \
  }

EMU_CLASSIFY(isfinite)
EMU_CLASSIFY(isinf)
EMU_CLASSIFY(isnan)
EMU_CLASSIFY(signbit)

template <class T>
constexpr auto abs(T x) {
  return x <= 0 ? 0 - x : +x;
}

// Like fmin and fmax, CUDA's min and max ignore a NaN.
template <class A, class B>
constexpr auto min(A a, B b) {
  return b < a || a != a ? +b : +a;
}

template <class A, class B>
constexpr auto max(A a, B b) {
  return a < b || a != a ? +b : +a;
}
