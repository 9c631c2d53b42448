// A layer as the GPU runs it: an optional input transform, one convolution by torch with expanded
// filters, and an epilogue. equiplug/ops/expanded_conv.py describes it.
#pragma once

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/bmm.h>
#include <ATen/ops/convolution.h>
#include <ATen/ops/convolution_backward.h>
#include <ATen/ops/sum.h>

#include "../fused/epilogue.h"
#include "../fused/windows.h"
#include "filter_bank.h"

// Both passes take these arguments, which come from `ExpandedConv` in that file.
#define EQUIPLUG_FORM                                                                            \
  TensorList filters, at::IntArrayRef sizes, TensorList input_transform, at::IntArrayRef window, \
      std::string name, TensorList tables, at::ArrayRef<double> settings

namespace equiplug {

using TensorTriple = std::tuple<OptionalTensor, OptionalTensor, OptionalTensor>;

// Maps (N, C, G, H, W) to a channels-last (N, G x C, H, W), by a view where it can.
inline Tensor as_image(const Tensor& x) {
  const auto [n, c, g, h, w] = Extent::of(x.sizes());
  const int64_t pixel = g * c, steps[] = {h * w * pixel, 1, c, w * pixel, pixel};
  bool fits = true;
  for (int axis = 0; axis < 5; ++axis) fits &= x.size(axis) == 1 || x.stride(axis) == steps[axis];
  const Tensor packed = fits ? x : allocate({n, c, g, h, w}, x.options()).copy_(x);
  return packed.as_strided({n, pixel, h, w}, {steps[0], 1, steps[3], pixel});
}

// Inverts `as_image`, for an image with any strides.
inline Tensor from_image(const Tensor& image, int64_t components) {
  const auto size = image.sizes(), step = image.strides();
  const int64_t c = size[1] / components;
  return image.as_strided(
      {size[0], c, components, size[2], size[3]},
      {step[0], step[1], c * step[1], step[2], step[3]});
}

template <class T>
struct AddBias {
  Field<T> out;
  const real_t<T>* bias;

  template <int lanes>
  EQUIPLUG_INLINE void run(Site at, int g) const {
    T* const values = out[at].data + g * out.step.g;
    Lanes<real_t<T>, lanes> sum{};
    sum.add(bias + at.c, 1);
    sum.add(1, Lanes<T, lanes>::at(values));
    sum.write(values, out.step.c);
  }
};

template <class Backend, class T>
class ExpandedConv {
  using Real = real_t<T>;
  // The caller has applied autocast, and the results must not be views in autograd's eyes.
  const c10::impl::ExcludeDispatchKeyGuard without_autocast{c10::autocast_dispatch_keyset};
  const at::AutoDispatchBelowADInplaceOrView without_autograd;
  const Tensor& x;
  const FilterBank<Backend, T> bank;
  const at::IntArrayRef stride, padding, dilation;
  const bool by_gemm;
  std::optional<Windows> input;
  // A layer ends in an output transform, in a vector epilogue, or in neither.
  std::optional<Stencil> output;
  std::optional<Epilogue<T>> step;

 public:
  // `sizes` lists the bank's five, pairs for the stride, the padding and the dilation, and whether
  // a 1x1 convolution runs as a GEMM.
  ExpandedConv(const Tensor& x, const Tensor& weight, EQUIPLUG_FORM)
      : x(x),
        bank(weight, filters, sizes.slice(0, 5)),
        stride(sizes.slice(5, 2)),
        padding(sizes.slice(7, 2)),
        dilation(sizes.slice(9, 2)),
        by_gemm(sizes.at(11)) {
    check_field(x, "x");
    check_like(weight, "weight", x, weight.scalar_type());
    if (!input_transform.empty()) input.emplace(input_transform, window, x);
    if (name == "output_transform") {
      output.emplace(tables, 1, x);
    } else if (!name.empty()) {
      step = named_epilogue<Backend, T>({name, tables, settings}, x, bank.coefficients());
    }
    const int64_t components = input ? input->components() : bank.features();
    TORCH_CHECK_VALUE(
        x.size(1) == weight.size(1) && x.size(2) == components, "x must be (N, ", weight.size(1),
        ", ", components, ", H, W), not ", x.sizes());
    TORCH_CHECK_VALUE(
        (!input || (!input->spectrum && input->stencil.features() == bank.features())) &&
            (!output || (tables.size() == 4 && output->features() == bank.coefficients())),
        "the filters do not fit the transforms");
  }

  // Returns the output and, in training, the filters and any state of the epilogue.
  TensorTriple forward(const OptionalTensor& bias, TensorList kept, bool training) const {
    const Tensor filters = bank.expand(kept);
    const Tensor products = from_image(convolve(features(), filters), bank.coefficients());
    Extent size = Extent::of(products.sizes());
    if (bias) check_table(*bias, "bias", x, 1), check_shape(*bias, "bias", {step ? 0 : size.c});
    const Real* const shift = bias ? bias->data_ptr<Real>() : nullptr;
    Tensor out = products;
    OptionalTensor state;
    if (step) {
      size.g = 2, out = allocate(size, x.options());
      size.g = step->state_size;
      if (training) state = allocate(size, bank.weight.options());
      step->forward(products, out, state);
    } else if (output) {
      size.g = output->components(), out = allocate(size, x.options());
      const Analyse<T> kernel{products, out, output->transposed().stage<Real>(0), {}, shift};
      for_each_row<Backend>(kernel, kernel.features, kernel.pixels);
    } else if (bias) {
      const AddBias<T> kernel{out, shift};
      for_each_row<Backend>(kernel, kernel.out, kernel.out);
    }
    return {out, training ? OptionalTensor(filters) : c10::nullopt, state};
  }

  // Returns the gradients of x, the weight and the bias. `saved` holds the filters and, for a
  // vector epilogue, the output and the state.
  TensorTriple backward(const Tensor& grad, TensorList saved, std::array<bool, 3> needs) const {
    check_field(grad, "grad"), check_like(grad, "grad", x, x.scalar_type());
    TORCH_CHECK_VALUE(saved.size() == (step ? 3 : 1), "the forward pass saved other tensors");
    Extent size = Extent::of(grad.sizes());
    check_sites(grad, "grad", grad, step ? 2 : output ? output->components() : bank.coefficients());
    size.g = bank.coefficients();
    const Tensor products = step || output ? allocate(size, x.options()) : grad;
    if (step) {
      step->check(saved[1], saved[2], grad);
      step->backward(grad, saved[1], saved[2], products);
    } else if (output) {
      stage_by_stage<Backend, T>(output->chain(1, Mode::kAnalyse))(grad, products);
    }

    OptionalTensor grad_x, grad_weight, grad_bias;
    if (needs[2]) grad_bias = at::sum(grad, {0, 2, 3, 4}, false, bank.weight.scalar_type());
    if (!needs[0] && !needs[1]) return {grad_x, grad_weight, grad_bias};
    // Features are many times larger than x, so they were not saved.
    const auto [by_features, by_filters] =
        convolve_backward(as_image(products), features(), saved[0], needs[0], needs[1]);
    if (needs[1]) grad_weight = bank.contract(by_filters);
    if (needs[0]) grad_x = from_image(by_features, bank.features());
    if (needs[0] && input) {
      const Tensor pixels = allocate(Extent::of(x.sizes()), x.options());
      transform(Mode::kSet)(pixels, *grad_x);
      grad_x = pixels;
    }
    return {grad_x, grad_weight, grad_bias};
  }

 private:
  Transform<T> transform(Mode mode) const {
    return stage_by_stage<Backend, T>(input->stencil.chain(input->stride, mode), input->padding);
  }

  // Returns the image that the filters slide over.
  Tensor features() const {
    if (!input) return as_image(x);
    const auto windows = [&](int axis) {
      const int64_t room = x.size(axis) + 2 * input->padding - input->kernel;
      TORCH_CHECK_VALUE(room >= 0, "x must fill a window, not ", x.sizes());
      return room / input->stride + 1;
    };
    const Tensor values =
        allocate({x.size(0), x.size(1), bank.features(), windows(3), windows(4)}, x.options());
    transform(Mode::kAnalyse)(x.stride(1) == 1 ? x : from_image(as_image(x), x.size(2)), values);
    return as_image(values);
  }

  // Views a channels-last image as one matrix for each group, with a row for each pixel.
  Tensor rows_of(const Tensor& image) const {
    const int64_t pixel = image.size(1), width = pixel / bank.groups;
    const int64_t shape[] = {bank.groups, image.numel() / pixel, width};
    const int64_t steps[] = {width, pixel, 1};
    return image.as_strided(shape, steps);
  }

  // Convolves by 1x1 filters or by their transpose. cuBLAS may do that faster than cuDNN.
  Tensor multiply(const Tensor& image, const Tensor& filters, bool adjoint) const {
    const Tensor matrices = filters.view({bank.groups, -1, filters.size(1)});
    const int64_t channels = bank.groups * matrices.size(1 + adjoint);
    const Tensor out = as_image(
        allocate({image.size(0), channels, 1, image.size(2), image.size(3)}, image.options()));
    Tensor rows = rows_of(out);
    at::bmm_out(rows, rows_of(image), adjoint ? matrices : matrices.mT());
    return out;
  }

  Tensor convolve(const Tensor& image, const Tensor& filters) const {
    if (by_gemm) return multiply(image, filters, false);
    return at::convolution(
        image, filters, c10::nullopt, stride, padding, dilation, false, {0, 0}, bank.groups);
  }

  std::pair<Tensor, Tensor> convolve_backward(
      const Tensor& grad,
      const Tensor& image,
      const Tensor& filters,
      bool needs_image,
      bool needs_filters) const {
    if (by_gemm) {
      return {
          needs_image ? multiply(grad, filters, true) : Tensor(),
          needs_filters ? at::bmm(rows_of(grad).mT(), rows_of(image)).view(filters.sizes())
                        : Tensor()};
    }
    const auto grads = at::convolution_backward(
        grad, image, filters, c10::nullopt, stride, padding, dilation, false, {0, 0}, bank.groups,
        {needs_image, needs_filters, false});
    return {std::get<0>(grads), std::get<1>(grads)};
  }
};

template <class Backend>
TensorTriple expanded_conv(
    const Tensor& x,
    const Tensor& weight,
    const OptionalTensor& bias,
    TensorList kept,
    bool training,
    EQUIPLUG_FORM) {
  TensorTriple results;
  EQUIPLUG_DISPATCH(x, "expanded_conv", [&] {
    const ExpandedConv<Backend, scalar_t> layer(
        x, weight, filters, sizes, input_transform, window, name, tables, settings);
    results = layer.forward(bias, kept, training);
  });
  return results;
}

template <class Backend>
TensorTriple expanded_conv_backward(
    const Tensor& grad,
    const Tensor& x,
    const Tensor& weight,
    TensorList saved,
    std::array<bool, 3> needs,
    EQUIPLUG_FORM) {
  TensorTriple results;
  EQUIPLUG_DISPATCH(x, "expanded_conv_backward", [&] {
    const ExpandedConv<Backend, scalar_t> layer(
        x, weight, filters, sizes, input_transform, window, name, tables, settings);
    results = layer.backward(grad, saved, needs);
  });
  return results;
}

}  // namespace equiplug
