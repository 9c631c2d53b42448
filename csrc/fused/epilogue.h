// The epilogues that map a site's coefficients to a vector, looked up by name. Each is a `Step`
// with `forward` and `backward` for one site, and declares how many tables and settings it takes
// and how many values it saves for the backward pass.
#pragma once

#include <functional>
#include <string>

#include "../ops/clifford_step.h"
#include "../ops/max_response.h"
#include "../ops/orientation_pool.h"

namespace equiplug {

// These come from `Epilogue.arguments` in equiplug/ops/fused/epilogue.py.
struct EpilogueArguments {
  const std::string& name;
  TensorList tables;
  at::ArrayRef<double> settings;
};

template <class T>
struct Epilogue {
  // The state is absent in inference.
  using State = Field<real_t<T>>;
  int state_size;
  std::function<void(Field<T> x, Field<T> out, State state)> forward;
  std::function<void(Field<T> grad, Field<T> out, State state, Field<T> grad_x)> backward;

  // Checks that the output and the state have the same sites as `sites`.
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
constexpr bool kComputeBound<StepForward<Step, T>> = true;
template <class Step, class T>
constexpr bool kComputeBound<StepBackward<Step, T>> = true;

template <class Backend, class T, class Step>
Epilogue<T> make_epilogue(
    const EpilogueArguments& given, const Tensor& like, int64_t coefficients) {
  TORCH_CHECK_VALUE(
      given.tables.size() == Step::kTables && given.settings.size() == Step::kSettings, given.name,
      " takes ", Step::kTables, " tables and ", Step::kSettings, " settings");
  using State = typename Epilogue<T>::State;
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
Epilogue<T> named_epilogue(
    const EpilogueArguments& given, const Tensor& like, int64_t coefficients) {
  const auto make = given.name == "orientation_pool" ? make_epilogue<Backend, T, OrientationPool<T>>
      : given.name == "max_response"                 ? make_epilogue<Backend, T, MaxResponse<T>>
      : given.name == "clifford_step"                ? make_epilogue<Backend, T, CliffordStep<T>>
                                                     : nullptr;
  TORCH_CHECK_VALUE(make, "no epilogue is named ", given.name);
  return make(given, like, coefficients);
}

template <class Backend>
void epilogue(
    const Tensor& x,
    std::string name,
    TensorList tables,
    at::ArrayRef<double> settings,
    const Tensor& out,
    const OptionalTensor& state) {
  check_field(x, "x");
  EQUIPLUG_DISPATCH(x, "epilogue", [&] {
    const auto step = named_epilogue<Backend, scalar_t>({name, tables, settings}, x, x.size(2));
    step.check(out, state, x);
    step.forward(x, out, state);
  });
}

template <class Backend>
void epilogue_backward(
    const Tensor& grad,
    const Tensor& out,
    const Tensor& state,
    std::string name,
    TensorList tables,
    at::ArrayRef<double> settings,
    const Tensor& grad_x) {
  check_field(grad_x, "grad_x");
  check_sites(grad, "grad", grad_x, 2);
  EQUIPLUG_DISPATCH(grad, "epilogue_backward", [&] {
    const auto step =
        named_epilogue<Backend, scalar_t>({name, tables, settings}, grad, grad_x.size(2));
    step.check(out, state, grad_x);
    step.backward(grad, out, state, grad_x);
  });
}

}  // namespace equiplug
