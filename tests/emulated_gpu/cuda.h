// What CUDA adds to C++, as far as CuPy's kernels use it. It is compiled once, ahead of them all.
#define _GLIBCXX_BITS_SPECFUN_H  // leave out Bessel functions and the like: half of the compile time
#include <assert.h>
#include <limits.h>
#include <math.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include <utility>

#define __host__
#define __global__
#define __forceinline__
#define __launch_bounds__(...)
#define __shared__ static  // one block runs at a time
#define __clz __builtin_clz
#define __popc __builtin_popcount
#define __popcll __builtin_popcountll

// Threads: see driver.c

extern "C" {
struct ThreadIndex { unsigned x, y, z; };
extern ThreadIndex threadIdx, blockIdx, blockDim, gridDim;
extern char shuffled[][16];
void wait_for_block(), wait_for_warp();
}
#define __syncthreads wait_for_block
#define __syncwarp(...) wait_for_warp()

// Every thread of a warp offers its value, and takes that of the thread in `lane`.
template <class T> T shuffle(T value, int lane) {
    memcpy(shuffled[threadIdx.x], &value, sizeof value);
    wait_for_warp();
    if (0 <= lane && lane < 32) memcpy(&value, shuffled[threadIdx.x / 32 * 32 + lane], sizeof value);
    wait_for_warp();
    return value;
}
#define __shfl_sync(mask, value, lane, ...) shuffle(value, lane)
#define __shfl_up_sync(mask, value, by, ...) shuffle(value, int(threadIdx.x % 32) - (by))
#define __shfl_down_sync(mask, value, by, ...) shuffle(value, int(threadIdx.x % 32) + (by))
#define __shfl_xor_sync(mask, value, by, ...) shuffle(value, int(threadIdx.x % 32) ^ (by))

template <class T, class U> T atomicAdd(T *place, U value) {
    T old = *place;
    *place = old + value;
    return old;
}

// Mathematics

#define MIN_AND_MAX(T)                               \
    inline T min(T a, T b) { return a < b ? a : b; } \
    inline T max(T a, T b) { return a > b ? a : b; }
MIN_AND_MAX(int)
MIN_AND_MAX(long)
MIN_AND_MAX(long long)
MIN_AND_MAX(unsigned)
MIN_AND_MAX(unsigned long)
MIN_AND_MAX(unsigned long long)
inline float min(float a, float b) { return fminf(a, b); }
inline float max(float a, float b) { return fmaxf(a, b); }
inline double min(double a, double b) { return fmin(a, b); }
inline double max(double a, double b) { return fmax(a, b); }
inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }

// CuPy widens bools and bytes to this, as in isnan. It is never stored, so a float will do.
struct float16 {
    float value;
    float16(float number = 0) : value(number) {}
    operator float() const { return value; }
};

// Kernels for real numbers mention complex ones, whose header is slow to compile.
namespace thrust {
template <class T> struct complex {
    complex(T = 0, T = 0);
    T real() const, imag() const;
};
}
using thrust::complex;
template <class T> T norm(complex<T>);
template <class T> T real(T x) { return x; }
template <class T> T imag(T) { return 0; }

#define __device__ inline  // so that no code is made for the helpers that a kernel does not call
#include <cupy/carray.cuh>
#include <cupy/math_constants.h>

// The driver passes a kernel's arguments as an array of pointers.
template <class... Types, size_t... Places>
void unpack(void (*kernel)(Types...), void **arguments, std::index_sequence<Places...>) {
    kernel(*(Types *)arguments[Places]...);
}
template <class... Types> void call_kernel(void (*kernel)(Types...), void **arguments) {
    unpack(kernel, arguments, std::index_sequence_for<Types...>{});
}
