#pragma once

// Adding this to a small float rounds it to a whole number, which lands in its lowest bits.
constexpr float kRounder = 12582912.0f;

// The coefficients run from the highest power down.
template <typename T, typename... Rest>
inline T Polynomial(T z, float highest, Rest... rest) {
  T sum = highest - T{};
  ((sum = sum * z + rest), ...);
  return sum;
}
