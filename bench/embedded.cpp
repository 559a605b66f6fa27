// Jobs run through the C++ interface alone, for embedded.py.
#include <cfperf/solve.hpp>
#include <functional>
#include <string_view>

namespace {

using namespace cfperf;

// A visitor for `describe` that fills each field of a job from a Python callback.
struct JobFiller {
  double (*get_number)(const char* name, double default_value);
  void (*fill_array)(const char* name, Array* out);

  void add_axis(const char* name, int& length, int = 1) { length = int(get_number(name, 0)); }
  void add_derived_axis(const char*, int& length, Index expected) { length = int(expected); }
  template <class T>
  void add_option(const char* name, T& value) {
    using Number = std::conditional_t<std::is_enum_v<T>, int, T>;
    value = T(Number(get_number(name, double(Number(value)))));
  }
  void add_input(const char* name, Array& out, const char*, Type = {}) { fill_array(name, &out); }
  void add_shape_input(const char* name, Array& out, const char*, Type) { fill_array(name, &out); }
  void add_optional_input(const char* name, Array& out, const char*, Type = {}) {
    fill_array(name, &out);
  }
  void add_output(const char* name, Array& out, const char*, Type = {}) { fill_array(name, &out); }
  void add_status(Array& out) { fill_array("status", &out); }
};

std::function<void()> prepared_call;

template <class Job>
void prepare_if_named(std::string_view name, JobFiller filler) {
  if (name != Job::kName) return;
  Job job;
  job.batch = Index(filler.get_number("batch", 1));
  job.describe(filler);
  prepared_call = [job] { solve(job); };
}

template <class... Jobs>
void prepare_among(std::string_view name, JobFiller filler) {
  prepared_call = nullptr;
  (prepare_if_named<Jobs>(name, filler), ...);
}

}  // namespace

extern "C" void prepare(const char* name, decltype(JobFiller::get_number) number,
                        decltype(JobFiller::fill_array) array) {
  prepare_among<HermitianSolveJob, ProjectAmplitudesJob, MaxMinJob, UplinkMaxMinJob, ApgJob,
                SumRateJob>(name, {number, array});
}

extern "C" void run_prepared(int repeat_count) {
  for (int i = 0; i < repeat_count; ++i) prepared_call();
}
