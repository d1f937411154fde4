// A call's arrays, sizes and counts, each in order. Python has checked their shapes and types.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;

// A call's arguments and then its results, for use after XLA's own description has gone.
//
// Under `vmap` all begin with the axes of the batch, of length 1 where its runs share the array.
class Arrays {
 public:
  // `rank` is that of the first result without a batch.
  Arrays(ffi::RemainingArgs arguments, ffi::RemainingRets results, int rank)
      : num_arguments(arguments.size()) {
    arrays_.reserve(arguments.size() + results.size());
    for (size_t i = 0; i < arguments.size(); ++i) Add(*arguments.get<ffi::AnyBuffer>(i));
    for (size_t i = 0; i < results.size(); ++i) Add(*results.get<ffi::AnyBuffer>(i).value());
    batch_rank_ = std::max(0, arrays_[num_arguments].rank - rank);
    for (int axis = 0; axis < batch_rank_; ++axis) num_runs *= Whole(num_arguments, axis);
  }

  char* Data(size_t array, int64_t run) const {
    int64_t place = 0, num_parts = 1;
    for (int axis = batch_rank_ - 1; axis >= 0; run /= Whole(num_arguments, axis--)) {
      place += run % Whole(array, axis) * num_parts;
      num_parts *= Whole(array, axis);
    }
    return arrays_[array].data + arrays_[array].num_bytes / num_parts * place;
  }

  int64_t Length(size_t array, int axis) const { return Whole(array, batch_rank_ + axis); }
  int64_t NumElements(size_t array) const {
    int64_t number = 1;
    for (int axis = batch_rank_; axis < arrays_[array].rank; ++axis) number *= Whole(array, axis);
    return number;
  }

  const size_t num_arguments;
  int64_t num_runs = 1, num_bytes = 0;

 private:
  struct Array {
    char* data;
    int64_t num_bytes, first_length;
    int rank;
  };

  void Add(const ffi::AnyBuffer& buffer) {
    const auto shape = buffer.dimensions();
    arrays_.push_back({static_cast<char*>(buffer.untyped_data()), int64_t(buffer.size_bytes()),
                       int64_t(lengths_.size()), int(shape.size())});
    lengths_.insert(lengths_.end(), shape.begin(), shape.end());
    num_bytes += buffer.size_bytes();
  }

  int64_t Whole(size_t array, int axis) const {
    return lengths_[arrays_[array].first_length + axis];
  }

  std::vector<Array> arrays_;
  std::vector<int64_t> lengths_;
  int batch_rank_;
};

// One run's part of them.
class Reader {
 public:
  Reader(const Arrays& arrays, int64_t run, const int32_t* sizes, const int64_t* counts)
      : arrays_(arrays), run_(run), sizes_(sizes), counts_(counts) {}

  template <typename T>
  T* Argument() {
    return reinterpret_cast<T*>(arrays_.Data(num_arguments_++, run_));
  }

  template <typename T>
  T* Result() {
    return reinterpret_cast<T*>(arrays_.Data(arrays_.num_arguments + num_results_++, run_));
  }

  const int32_t* Sizes(int number) { return (sizes_ += number) - number; }
  int32_t Size() { return *Sizes(1); }
  int64_t Count() { return *counts_++; }

  // Of the argument that was read last.
  int64_t Length(int axis) const { return arrays_.Length(num_arguments_ - 1, axis); }
  int64_t NumElements() const { return arrays_.NumElements(num_arguments_ - 1); }

 private:
  const Arrays& arrays_;
  const int64_t run_;
  const int32_t* sizes_;
  const int64_t* counts_;
  size_t num_arguments_ = 0, num_results_ = 0;
};
