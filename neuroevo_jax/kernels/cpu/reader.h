// A call's arrays, sizes and counts, each in order. Python has checked their shapes and types.
#pragma once

#include <cstdint>

#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;

class Reader {
 public:
  Reader(ffi::RemainingArgs arguments, ffi::RemainingRets results, const int32_t* sizes,
         const int64_t* counts)
      : arguments_(arguments), results_(results), sizes_(sizes), counts_(counts) {}

  template <typename T>
  T* Argument() {
    last_ = *arguments_.get<ffi::AnyBuffer>(num_arguments_++);
    return static_cast<T*>(last_->untyped_data());
  }

  template <typename T>
  T* Result() {
    return static_cast<T*>(results_.get<ffi::AnyBuffer>(num_results_++).value()->untyped_data());
  }

  const int32_t* Sizes(int number) { return (sizes_ += number) - number; }
  int32_t Size() { return *Sizes(1); }
  int64_t Count() { return *counts_++; }

  // Of the argument that was read last.
  int64_t Length(int axis) const { return last_->dimensions()[axis]; }
  int64_t NumElements() const { return last_->element_count(); }

 private:
  ffi::RemainingArgs arguments_;
  ffi::RemainingRets results_;
  const int32_t* sizes_;
  const int64_t* counts_;
  std::optional<ffi::AnyBuffer> last_;
  size_t num_arguments_ = 0, num_results_ = 0;
};
