// Analysis, block-diagonal mixing and a finishing step, fused tile by tile.
// equiplug/ops/fused_conv.py holds the definition.
#pragma once

#include "filters.h"
#include "finish.h"
#include "slide.h"

// What both passes take of a layer: the arguments of `Plan` in equiplug/ops/fused_conv.py.
#define EQUIPLUG_PLAN                                                                      \
  TensorList entries, at::IntArrayRef blocks, TensorList analysis, at::IntArrayRef window, \
      std::string name, TensorList tables, at::ArrayRef<double> settings,                  \
      at::IntArrayRef tile_sizes

namespace equiplug {

using TensorPair = std::tuple<OptionalTensor, OptionalTensor>;

template <class Backend, class T>
class FusedConv {
  using Mixer = typename Backend::template Mixer<T>;
  using Slider = Slide<Backend, T>;
  const Tensor& x;
  const Filters<Backend, T> filters;
  const Blocks &forth = filters.forth, &back = filters.back;
  const Windows input;
  const at::IntArrayRef tile_sizes;  // unless they are left to us
  std::optional<Windows> output;     // of a linear layer; the others finish by `step`
  Finish<T> step;
  Extent shape;  // of the output
  Tile grid;     // of windows

 public:
  FusedConv(const Tensor& x, const Tensor& weight, EQUIPLUG_PLAN)
      : x(x), filters(weight, entries, blocks), input(analysis, window, x), tile_sizes(tile_sizes) {
    check_field(x, "x");
    check_like(weight, "weight", x, weight.scalar_type());
    if (name == "synthesis") {
      output.emplace(tables, settings, x);
    } else {
      step = named_finish<Backend, T>({name, tables, settings}, x, forth.coefficients);
    }
    TORCH_CHECK_VALUE(
        input.features() == forth.features && (!output || output->features() == forth.coefficients),
        "the blocks do not fit the windows");
    TORCH_CHECK_VALUE(
        !output ||
            (output->stride == output->stencil.size && !output->padding &&
             (output->stride == 1 || output->stride == input.stride)),
        "the output's windows must lie side by side, one for each of the input's");
    TORCH_CHECK_VALUE(
        tile_sizes.empty() || (tile_sizes.size() == 2 && tile_sizes[0] > 0),
        "tile_sizes must be windows and workers");

    // Each window gives a square of pixels, which the last ones may not fill.
    const int64_t side = output ? output->stride : 1, reach = 2 * input.padding - input.kernel;
    TORCH_CHECK_VALUE(
        x.size(1) == forth.inputs && x.size(2) == input.components() &&
            std::min(x.size(3), x.size(4)) + reach >= 0,
        "x must be (N, ", forth.inputs, ", ", input.components(), ", H, W) and fill a window, not ",
        x.sizes());
    const auto length = [&](int axis) { return (x.size(axis) + reach) * side / input.stride + 1; };
    shape = {x.size(0), forth.outputs, output ? output->components() : 2, length(3), length(4)};
    grid = {0, 0, 0, shape.n, divide_up(shape.h, side), divide_up(shape.w, side)};
  }

  // The output, and in training a step's state.
  TensorPair forward(const OptionalTensor& kept, OptionalTensor bias, bool training) const {
    if (bias) bias = bias->contiguous();
    if (kept) check_vector(*kept, "matrices", forth.memory);
    if (bias) check_vector(*bias, "bias", output ? shape.c : 0);
    const Tensor matrices = kept ? *kept : filters.expand(false);
    const Tensor out = like_x(shape);
    OptionalTensor state;
    if (training && !output) {
      state =
          allocate({shape.n, shape.c, step.state_size, shape.h, shape.w}, filters.weight.options());
    }
    if (!grid.count()) return {out, state};

    const Tiling tiling(grid, sizes(false, false), 0);
    const Buffer<T> features = buffer(tiling, forth), mixed = buffer(tiling, back);
    const Slider analyse(input, x, features, tiling, Way::kAnalyse);
    std::optional<Slider> synthesise;
    const void* const shift = bias ? bias->data_ptr() : nullptr;
    if (output) synthesise.emplace(*output, out, mixed, tiling, Way::kSet, shift);
    const Field<T> result(out);
    const Field<real_t<T>> states(state);
    tiling.for_each([&](const Tile& tile, int64_t worker) {
      analyse(tile, worker);
      Mixer::multiply(forth, matrices, features.of(tile, worker), mixed.of(tile, worker));
      if (output) return (*synthesise)(tile, worker);
      step.forward(mixed.of(tile, worker), result.part(tile), states.part(tile));
    });
    return {out, state};
  }

  // The gradients of x and of the weight. A step has `saved` its output and its state.
  TensorPair backward(const Tensor& grad, TensorList saved, bool by_x, bool by_weight) const {
    check_shape(grad, "grad", {shape.n, shape.c, shape.g, shape.h, shape.w});
    check_like(grad, "grad", x, x.scalar_type());
    TORCH_CHECK_VALUE(
        saved.size() == (output ? 0 : 2), "only a step saves, its output and its state");
    if (!output) step.check(saved[0], saved[1], grad);
    const auto zeros = [&] { return like_x(Extent::of(x.sizes())).zero_(); };
    OptionalTensor grad_x, grad_weight;
    if (!grid.count()) {
      if (by_x) grad_x = zeros();
      if (by_weight) grad_weight = filters.weight.new_zeros(filters.weight.sizes());
      return {grad_x, grad_weight};
    }
    // Large matrices and their gradient take turns, in memory and in the cache.
    const bool together = by_x && by_weight && back.memory <= 1 << 17;
    const Tensor memory = filters.new_matrices();
    if (by_weight) {
      if (together) grad_x = zeros();
      const Tensor matrices = together ? filters.expand(true) : Tensor();
      add_gradients(grad, saved, matrices, grad_x, memory);
      grad_weight = filters.contract(memory);
    }
    if (by_x && !together) {
      grad_x = zeros();
      add_gradients(grad, saved, filters.expand(true, memory), grad_x, Tensor());
    }
    return {grad_x, grad_weight};
  }

 private:
  // Adds to grad_x by the adjoint matrices, and sets `total` to their gradient. Either may be
  // absent.
  void add_gradients(
      const Tensor& grad,
      TensorList saved,
      const Tensor& matrices,
      const OptionalTensor& grad_x,
      const Tensor& total) const {
    const bool by_matrices = total.defined();
    const Tiling tiling(grid, sizes(true, by_matrices), grad_x ? input.overlap() : 0);
    const Buffer<T> features = buffer(tiling, forth), mixed = buffer(tiling, back);
    std::optional<Slider> analyse_grad, analyse, synthesise;
    if (output) analyse_grad.emplace(*output, grad, mixed, tiling, Way::kAnalyse);
    if (by_matrices) analyse.emplace(input, x, features, tiling, Way::kAnalyse);
    if (grad_x) synthesise.emplace(input, *grad_x, features, tiling, Way::kAdd);
    std::vector<Tensor> totals(by_matrices ? tiling.workers : 0, total);
    for (size_t i = 1; i < totals.size(); ++i) totals[i] = filters.new_matrices();
    std::vector<char> begun(totals.size());
    const Field<T> incoming(grad), result = output ? Field<T>() : saved[0];
    const Field<real_t<T>> states = output ? Field<real_t<T>>() : saved[1];

    tiling.for_each([&](const Tile& tile, int64_t worker) {
      const Field<T> grad_mixed = mixed.of(tile, worker), values = features.of(tile, worker);
      if (output) {
        (*analyse_grad)(tile, worker);
      } else {
        step.backward(incoming.part(tile), result.part(tile), states.part(tile), grad_mixed);
      }
      if (analyse) {
        (*analyse)(tile, worker);
        Mixer::gradient(
            back, totals[worker], grad_mixed, values, std::exchange(begun[worker], true));
      }
      if (synthesise) {
        Mixer::multiply(back, matrices, grad_mixed, values);
        (*synthesise)(tile, worker);
      }
    });
    for (size_t i = 1; i < totals.size(); ++i) total.add_(totals[i]);
  }

  TileSizes sizes(bool backward, bool sums) const {
    if (!tile_sizes.empty()) return {tile_sizes[0], Mixer::kConcurrent ? tile_sizes[1] : 0};
    const int64_t bytes = sizeof(T);
    const int64_t values = forth.features * forth.inputs + back.features * back.inputs;
    const Load load{grid.count(), values * bytes,      forth.matrices, forth.memory * bytes,
                    sums,         backward && !output, Mixer::pace()};
    return Mixer::kConcurrent ? TileSizes::for_workers(load)
                              : TileSizes::for_steps(load, x.is_cpu());
  }

  Buffer<T> buffer(const Tiling& tiling, const Blocks& reader) const {
    return {x, tiling.workers, tiling.largest.count(), reader.inputs, reader.features};
  }

  // Slices that came as a batch of images can go on as one.
  Tensor like_x(Extent size) const {
    const bool batched = output && x.size(1) > 1 && x.size(2) > 1 && x.stride(2) > x.stride(3);
    return allocate(size, x.options(), batched);
  }

  void check_vector(const Tensor& t, const char* name, int64_t length) const {
    check_shape(t, name, {length});
    check_like(t, name, x, x.scalar_type());
    TORCH_CHECK_VALUE(t.is_contiguous(), name, " must be contiguous");
  }
};

template <class Backend>
TensorPair fused_conv(
    const Tensor& x,
    const Tensor& weight,
    const OptionalTensor& matrices,
    const OptionalTensor& bias,
    bool training,
    EQUIPLUG_PLAN) {
  TensorPair results;
  EQUIPLUG_DISPATCH(x, "fused_conv", [&] {
    const FusedConv<Backend, scalar_t> layer(
        x, weight, entries, blocks, analysis, window, name, tables, settings, tile_sizes);
    results = layer.forward(matrices, bias, training);
  });
  return results;
}

template <class Backend>
TensorPair fused_conv_backward(
    const Tensor& grad,
    const Tensor& x,
    const Tensor& weight,
    TensorList saved,
    bool by_x,
    bool by_weight,
    EQUIPLUG_PLAN) {
  TensorPair results;
  EQUIPLUG_DISPATCH(x, "fused_conv_backward", [&] {
    const FusedConv<Backend, scalar_t> layer(
        x, weight, entries, blocks, analysis, window, name, tables, settings, tile_sizes);
    results = layer.backward(grad, saved, by_x, by_weight);
  });
  return results;
}

}  // namespace equiplug
