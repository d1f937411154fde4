// The little that the shared source needs of the standard library, which NVRTC lacks.
#pragma once

using uint8_t = unsigned char;
using int32_t = int;
using uint32_t = unsigned;
using int64_t = long long;

namespace std {

inline int abs(int a) { return a < 0 ? -a : a; }
inline float fabs(float a) { return fabsf(a); }
inline float floor(float a) { return floorf(a); }
inline float log(float a) { return logf(a); }
inline float pow(float a, float b) { return powf(a, b); }
inline float sqrt(float a) { return sqrtf(a); }
inline float sin(float a) { return sinf(a); }
inline float cos(float a) { return cosf(a); }

template <typename T>
constexpr T min(T a, T b) {
  return b < a ? b : a;
}

template <typename T>
constexpr T max(T a, T b) {
  return a < b ? b : a;
}

template <typename T>
constexpr T clamp(T a, T low, T high) {
  return a < low ? low : high < a ? high : a;
}

template <typename T>
T* copy(T* first, T* end, T* to) {
  while (first < end) *to++ = *first++;
  return to;
}

template <typename T>
void copy_backward(T* first, T* end, T* to) {
  while (first < end) *--to = *--end;
}

template <typename T>
T* find(T* first, T* end, T value) {
  while (first < end && *first != value) ++first;
  return first;
}

template <typename T, typename Test>
int count_if(T* first, T* end, Test test) {
  int count = 0;
  while (first < end) count += test(*first++);
  return count;
}

template <typename T>
bool is_sorted(T* first, T* end) {
  bool is = true;
  for (; end - first > 1; ++first) is &= first[0] <= first[1];
  return is;
}

}  // namespace std
