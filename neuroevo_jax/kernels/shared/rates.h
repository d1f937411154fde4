// The rates that Python sends as arrays. layouts.py checks each one's name and place.
#pragma once

struct GraphRates {
  float inherit_disabled_rate, redraw_rate, initial_deviation, max_weight;
  float enable_rate, disable_rate, add_node_rate, add_link_rate, beside_rate;
  float bias_deviation, link_deviation, delete_node_rate, delete_link_rate, activation_rate;
  float aggregation_rate, time_constant_rate, max_time_constant;
};

struct RedrawRates {
  float of_source, of_other, enable, disable;
};

struct StepRates {
  float enable, disable, link_deviation, new_deviation;
};
