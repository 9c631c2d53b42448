// The steps that turn a site's coefficients into a vector, by name. Each has `forward` and
// `backward` for one site, and says how many tables and settings it takes and how much it keeps.
#pragma once

#include <functional>
#include <string>

#include "clifford_step.h"
#include "orientation_pool.h"
#include "strongest_turn.h"

namespace equiplug {

// As equiplug/ops/finish.py describes a step.
struct FinishArguments {
  const std::string& name;
  TensorList tables;
  at::ArrayRef<double> settings;
};

template <class T>
struct Finish {
  using State = Field<real_t<T>>;  // absent in inference
  int state_size;
  std::function<void(Field<T> x, Field<T> out, State state)> forward;
  std::function<void(Field<T> grad, Field<T> out, State state, Field<T> grad_x)> backward;

  // `sites` has the sites of the coefficients.
  void check(const Tensor& out, const OptionalTensor& state, const Tensor& sites) const {
    check_sites(out, "out", sites, 2);
    if (state) {
      check_sites(*state, "state", sites, state_size, at::toOpMathType(sites.scalar_type()));
    }
  }
};

template <class Step, class T>
struct StepForward {
  Step step;
  Field<T> x, out;
  Field<real_t<T>> state;

  template <class V>
  EQUIPLUG_INLINE void run(Site at) const {
    step.template forward<V>(x[at], out[at], state[at], state.data != nullptr);
  }
};

template <class Step, class T>
struct StepBackward {
  Step step;
  Field<T> grad, out;
  Field<real_t<T>> state;
  Field<T> grad_x;

  template <class V>
  EQUIPLUG_INLINE void run(Site at) const {
    step.backward(PolarGradient<V>(grad[at], out[at]), state[at], grad_x[at]);
  }
};

template <class Step, class T>
constexpr bool kComputesMuch<StepForward<Step, T>> = true;
template <class Step, class T>
constexpr bool kComputesMuch<StepBackward<Step, T>> = true;

template <class Backend, class T, class Step>
Finish<T> finish_by(const FinishArguments& given, const Tensor& like, int64_t coefficients) {
  TORCH_CHECK_VALUE(
      given.tables.size() == Step::kTables && given.settings.size() == Step::kSettings, given.name,
      " takes ", Step::kTables, " tables and ", Step::kSettings, " settings");
  using State = typename Finish<T>::State;
  const Step step(like, coefficients, given.tables, given.settings.data());
  return {
      Step::kState,
      [step](Field<T> x, Field<T> out, State state) {
        Backend::for_each_site(StepForward<Step, T>{step, x, out, state}, out, x, state);
      },
      [step](Field<T> grad, Field<T> out, State state, Field<T> grad_x) {
        const StepBackward<Step, T> kernel{step, grad, out, state, grad_x};
        Backend::for_each_site(kernel, grad_x, grad, out, state);
      }};
}

template <class Backend, class T>
Finish<T> named_finish(const FinishArguments& given, const Tensor& like, int64_t coefficients) {
  const auto make = given.name == "orientation_pool" ? finish_by<Backend, T, OrientationPool<T>>
      : given.name == "strongest_turn"               ? finish_by<Backend, T, StrongestTurn<T>>
      : given.name == "clifford_step"                ? finish_by<Backend, T, CliffordStep<T>>
                                                     : nullptr;
  TORCH_CHECK_VALUE(make, "no step is named ", given.name);
  return make(given, like, coefficients);
}

template <class Backend>
void finish(
    const Tensor& x,
    std::string name,
    TensorList tables,
    at::ArrayRef<double> settings,
    const Tensor& out,
    const OptionalTensor& state) {
  check_field(x, "x");
  EQUIPLUG_DISPATCH(x, "finish", [&] {
    const auto step = named_finish<Backend, scalar_t>({name, tables, settings}, x, x.size(2));
    step.check(out, state, x);
    step.forward(x, out, state);
  });
}

template <class Backend>
void finish_backward(
    const Tensor& grad,
    const Tensor& out,
    const Tensor& state,
    std::string name,
    TensorList tables,
    at::ArrayRef<double> settings,
    const Tensor& grad_x) {
  check_field(grad_x, "grad_x");
  check_sites(grad, "grad", grad_x, 2);
  EQUIPLUG_DISPATCH(grad, "finish_backward", [&] {
    const auto step =
        named_finish<Backend, scalar_t>({name, tables, settings}, grad, grad_x.size(2));
    step.check(out, state, grad_x);
    step.backward(grad, out, state, grad_x);
  });
}

}  // namespace equiplug
