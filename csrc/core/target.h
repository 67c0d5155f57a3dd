// Each kernel source is compiled once per target: portable, avx2, avx512 and cuda. (Users'
// payoffs take avx2_wide and avx512_wide instead; see vector.h.)
// Its code lives in a namespace named after the target, so that the linker can never pick an
// AVX-512 copy of an inline function for the portable build.
#pragma once

#ifndef TENSORAD_TARGET
#define TENSORAD_TARGET portable
#endif

// TENSORAD_INLINE marks maths that every target shares. TENSORAD_HOST_INLINE also runs on the host
// side of a CUDA launch. TENSORAD_OUTLINE compiles a long function once for its many callers.
#ifdef __CUDACC__
#define TENSORAD_INLINE __device__ __forceinline__
#define TENSORAD_HOST_INLINE __host__ __device__ __forceinline__
#define TENSORAD_OUTLINE __device__ __noinline__
#define TENSORAD_UNROLL _Pragma("unroll")
#define TENSORAD_PRAGMA(text) _Pragma(#text)
#define TENSORAD_UNROLL_BY(count) TENSORAD_PRAGMA(unroll(count))
#else
#define TENSORAD_INLINE inline
#define TENSORAD_HOST_INLINE inline
#define TENSORAD_OUTLINE [[gnu::noinline, gnu::flatten]]
#define TENSORAD_UNROLL _Pragma("GCC unroll 16")
#define TENSORAD_UNROLL_BY(count)
#endif
