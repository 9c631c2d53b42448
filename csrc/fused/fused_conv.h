// A convolution as an input transform, a block-diagonal GEMM and an epilogue, fused tile by tile.
// The reference implementation is in equiplug/ops/fused/plan.py.
#pragma once

#include "epilogue.h"
#include "filters.h"
#include "tile_transform.h"

// Both passes take these arguments, which come from `Plan` in equiplug/ops/fused/plan.py.
#define EQUIPLUG_PLAN                                                                             \
  TensorList entries, at::IntArrayRef blocks, TensorList input_transform, at::IntArrayRef window, \
      std::string name, TensorList tables, at::ArrayRef<double> settings,                         \
      at::IntArrayRef tile_sizes

namespace equiplug {

using TensorPair = std::tuple<OptionalTensor, OptionalTensor>;

template <class Backend, class T>
class FusedConv {
  using Gemm = typename Backend::template Gemm<T>;
  using Transformer = TileTransform<Backend, T>;
  const Tensor& x;
  const Filters<Backend, T> filters;
  const Blocks &forward_blocks = filters.forward_blocks, &adjoint_blocks = filters.adjoint_blocks;
  const Windows input;
  // If this is empty, tiles.h chooses the sizes.
  const at::IntArrayRef tile_sizes;
  // A linear layer ends in an output transform, and any other in `step`.
  std::optional<Windows> output;
  Epilogue<T> step;
  // The shape of the output.
  Extent shape;
  // The grid of windows.
  Tile grid;

 public:
  FusedConv(const Tensor& x, const Tensor& weight, EQUIPLUG_PLAN)
      : x(x),
        filters(weight, entries, blocks),
        input(input_transform, window, x),
        tile_sizes(tile_sizes) {
    check_field(x, "x");
    check_like(weight, "weight", x, weight.scalar_type());
    if (name == "output_transform") {
      output.emplace(tables, settings, x);
    } else {
      step = named_epilogue<Backend, T>({name, tables, settings}, x, forward_blocks.coefficients);
    }
    TORCH_CHECK_VALUE(
        input.features() == forward_blocks.features &&
            (!output || output->features() == forward_blocks.coefficients),
        "the blocks do not fit the windows");
    TORCH_CHECK_VALUE(
        !output ||
            (output->stride == output->stencil.size && !output->padding &&
             (output->stride == 1 || output->stride == input.stride)),
        "the output's windows must lie side by side, one for each of the input's");
    TORCH_CHECK_VALUE(
        tile_sizes.empty() || (tile_sizes.size() == 2 && tile_sizes[0] > 0),
        "tile_sizes must be windows and workers");

    // Each window yields a square of output pixels. The squares at the far edges may be cropped.
    const int64_t side = output ? output->stride : 1, reach = 2 * input.padding - input.kernel;
    TORCH_CHECK_VALUE(
        x.size(1) == forward_blocks.inputs && x.size(2) == input.components() &&
            std::min(x.size(3), x.size(4)) + reach >= 0,
        "x must be (N, ", forward_blocks.inputs, ", ", input.components(),
        ", H, W) and fill a window, not ", x.sizes());
    const auto length = [&](int axis) { return (x.size(axis) + reach) * side / input.stride + 1; };
    shape = {
        x.size(0), forward_blocks.outputs, output ? output->components() : 2, length(3), length(4)};
    grid = {0, 0, 0, shape.n, divide_up(shape.h, side), divide_up(shape.w, side)};
  }

  // Returns the output and, in training, the state of a vector epilogue.
  TensorPair forward(const OptionalTensor& cached, OptionalTensor bias, bool training) const {
    if (bias) bias = bias->contiguous();
    if (cached) check_vector(*cached, "matrices", forward_blocks.memory);
    if (bias) check_vector(*bias, "bias", output ? shape.c : 0);
    const Tensor matrices = cached ? *cached : filters.expand(false);
    const Tensor out = like_x(shape);
    OptionalTensor state;
    if (training && !output) {
      state =
          allocate({shape.n, shape.c, step.state_size, shape.h, shape.w}, filters.weight.options());
    }
    if (!grid.count()) return {out, state};

    const Tiling tiling(grid, sizes(false, false), 0);
    const Buffer<T> features = buffer(tiling, forward_blocks),
                    products = buffer(tiling, adjoint_blocks);
    const Transformer analyse(input, x, features, tiling, Mode::kAnalyse);
    std::optional<Transformer> synthesise;
    const void* const shift = bias ? bias->data_ptr() : nullptr;
    if (output) synthesise.emplace(*output, out, products, tiling, Mode::kSet, shift);
    const Field<T> result(out);
    const Field<real_t<T>> states(state);
    tiling.for_each([&](const Tile& tile, int64_t worker) {
      analyse(tile, worker);
      Gemm::multiply(
          forward_blocks, matrices, features.of(tile, worker), products.of(tile, worker));
      if (output) return (*synthesise)(tile, worker);
      step.forward(products.of(tile, worker), result.part(tile), states.part(tile));
    });
    return {out, state};
  }

  // Returns the gradients of x and of the weight. For a vector epilogue, `saved` holds the output
  // and the state of the forward pass.
  TensorPair backward(const Tensor& grad, TensorList saved, bool needs_x, bool needs_weight) const {
    check_shape(grad, "grad", {shape.n, shape.c, shape.g, shape.h, shape.w});
    check_like(grad, "grad", x, x.scalar_type());
    TORCH_CHECK_VALUE(
        saved.size() == (output ? 0 : 2),
        "a vector epilogue saves its output and its state, and a linear one nothing");
    if (!output) step.check(saved[0], saved[1], grad);
    const auto zeros = [&] { return like_x(Extent::of(x.sizes())).zero_(); };
    OptionalTensor grad_x, grad_weight;
    if (!grid.count()) {
      if (needs_x) grad_x = zeros();
      if (needs_weight) grad_weight = filters.weight.new_zeros(filters.weight.sizes());
      return {grad_x, grad_weight};
    }
    // Large matrices get two passes, so that they and their gradient are never in memory together.
    const bool together = needs_x && needs_weight && adjoint_blocks.memory <= 1 << 17;
    const Tensor memory = filters.new_matrices();
    if (needs_weight) {
      if (together) grad_x = zeros();
      const Tensor matrices = together ? filters.expand(true) : Tensor();
      add_gradients(grad, saved, matrices, grad_x, memory);
      grad_weight = filters.contract(memory);
    }
    if (needs_x && !together) {
      grad_x = zeros();
      add_gradients(grad, saved, filters.expand(true, memory), grad_x, Tensor());
    }
    return {grad_x, grad_weight};
  }

 private:
  // Adds the input's gradient to `grad_x`, using the adjoint matrices, and writes the gradient of
  // those matrices to `total`. Either output may be absent.
  void add_gradients(
      const Tensor& grad,
      TensorList saved,
      const Tensor& matrices,
      const OptionalTensor& grad_x,
      const Tensor& total) const {
    const bool needs_matrices = total.defined();
    const Tiling tiling(grid, sizes(true, needs_matrices), grad_x ? input.overlap() : 0);
    const Buffer<T> features = buffer(tiling, forward_blocks),
                    products = buffer(tiling, adjoint_blocks);
    std::optional<Transformer> analyse_grad, analyse, synthesise;
    if (output) analyse_grad.emplace(*output, grad, products, tiling, Mode::kAnalyse);
    if (needs_matrices) analyse.emplace(input, x, features, tiling, Mode::kAnalyse);
    if (grad_x) synthesise.emplace(input, *grad_x, features, tiling, Mode::kAdd);
    std::vector<Tensor> totals(needs_matrices ? tiling.workers : 0, total);
    for (size_t i = 1; i < totals.size(); ++i) totals[i] = filters.new_matrices();
    std::vector<char> begun(totals.size());
    const Field<T> incoming(grad), result = output ? Field<T>() : saved[0];
    const Field<real_t<T>> states = output ? Field<real_t<T>>() : saved[1];

    tiling.for_each([&](const Tile& tile, int64_t worker) {
      const Field<T> grad_products = products.of(tile, worker), values = features.of(tile, worker);
      if (output) {
        (*analyse_grad)(tile, worker);
      } else {
        step.backward(incoming.part(tile), result.part(tile), states.part(tile), grad_products);
      }
      if (analyse) {
        (*analyse)(tile, worker);
        Gemm::gradient(
            adjoint_blocks, totals[worker], grad_products, values,
            std::exchange(begun[worker], true));
      }
      if (synthesise) {
        Gemm::multiply(adjoint_blocks, matrices, grad_products, values);
        (*synthesise)(tile, worker);
      }
    });
    for (size_t i = 1; i < totals.size(); ++i) total.add_(totals[i]);
  }

  TileSizes sizes(bool backward, bool sums) const {
    if (!tile_sizes.empty()) return {tile_sizes[0], Gemm::kConcurrent ? tile_sizes[1] : 0};
    const int64_t bytes = sizeof(T);
    const int64_t values = forward_blocks.features * forward_blocks.inputs +
        adjoint_blocks.features * adjoint_blocks.inputs;
    const Workload workload{
        grid.count(), values * bytes,      forward_blocks.matrices, forward_blocks.memory * bytes,
        sums,         backward && !output, Gemm::relative_speed()};
    return Gemm::kConcurrent ? TileSizes::for_workers(workload) : TileSizes::for_steps(workload);
  }

  Buffer<T> buffer(const Tiling& tiling, const Blocks& reader) const {
    return {x, tiling.workers, tiling.largest.count(), reader.inputs, reader.features};
  }

  // If G is folded into the input's batch dimension, the output keeps that, to save a copy.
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
        x, weight, entries, blocks, input_transform, window, name, tables, settings, tile_sizes);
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
    bool needs_x,
    bool needs_weight,
    EQUIPLUG_PLAN) {
  TensorPair results;
  EQUIPLUG_DISPATCH(x, "fused_conv_backward", [&] {
    const FusedConv<Backend, scalar_t> layer(
        x, weight, entries, blocks, input_transform, window, name, tables, settings, tile_sizes);
    results = layer.backward(grad, saved, needs_x, needs_weight);
  });
  return results;
}

}  // namespace equiplug
