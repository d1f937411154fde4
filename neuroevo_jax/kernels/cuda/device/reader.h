// A launch's arrays, sizes and counts, each in order, and where a thread is in the launch.
#pragma once

#include "../call.h"
#include "lanes.h"

#define KERNEL(threads, name) \
  extern "C" __global__ void __launch_bounds__(threads) name(const __grid_constant__ Call launch)

// An image is compiled for its sizes, so whatever is read from them becomes a constant.
__device__ constexpr int32_t kSizes[] = {SIZES};

class Reader {
 public:
  INLINE explicit Reader(const Call& call) : call_(call) {}

  template <typename T>
  INLINE T* Argument() {
    const int place = num_arrays_++;
    return reinterpret_cast<T*>(call_.data[place] + blockIdx.y * call_.stride[place]);
  }

  // Only after all arguments.
  template <typename T>
  INLINE T* Result() {
    return Argument<T>();
  }

  INLINE const int32_t* Sizes(int number) { return kSizes + (num_sizes_ += number) - number; }
  INLINE int32_t Size() { return *Sizes(1); }
  INLINE int64_t Count() { return call_.counts[num_counts_++]; }

 private:
  const Call& call_;
  int num_arrays_ = 0, num_sizes_ = 0, num_counts_ = 0;
};

inline int Lane() { return threadIdx.x % 32; }
inline int64_t Thread() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
inline int64_t NumThreads() { return int64_t{gridDim.x} * blockDim.x; }
inline int64_t Warp() { return Thread() / 32; }

// A thread's item, or -1. A warp takes `per_warp`: fewer than 32 spread a few items over the card.
inline int64_t SpreadItem(int64_t per_warp, int64_t num_items) {
  const int64_t item = Warp() * per_warp + Lane();
  return Lane() < per_warp && item < num_items ? item : -1;
}
