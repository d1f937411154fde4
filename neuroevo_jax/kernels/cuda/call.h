// What the launcher gives every kernel.
#pragma once

struct Call {
  static constexpr int kMaxArrays = 32, kMaxCounts = 8;

  char* data[kMaxArrays];        // the arguments, the results, and then any scratch
  long long stride[kMaxArrays];  // from one run of a stack to the next
  long long counts[kMaxCounts];
};
