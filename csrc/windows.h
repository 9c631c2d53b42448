// A stencil that slides over an image, a tile at a time. equiplug/ops/windows.py describes it.
#pragma once

#include <optional>

#include "tiles.h"
#include "transform.h"

namespace equiplug {

template <class T>
struct Copy {
  Field<T> source, target;

  template <class V>
  EQUIPLUG_INLINE void run(Site at) const {
    const auto from = source[at], to = target[at];
    for (int64_t g = 0; g < target.size.g; ++g) to.set(g, from.template get<V>(g));
  }
};

template <class T>
struct Clear {
  Field<T> target;

  template <class V>
  EQUIPLUG_INLINE void run(Site at) const {
    target[at].set(0, V{});
  }
};

template <class Backend, class T>
void copy(Field<T> source, Field<T> target) {
  // Components, and then pixels, that follow on in both count as more channels.
  for (const auto axis : {&Extent::g, &Extent::w}) {
    const auto follows = [&](const Field<T>& field) { return field.step.*axis == target.size.c; };
    const bool packed = target.size.c == 1 || (source.step.c == 1 && target.step.c == 1);
    if (!packed || !follows(source) || !follows(target)) continue;
    target.size.c *= std::exchange(target.size.*axis, 1);
    source.step.c = target.step.c = 1;
  }
  Backend::for_each_site(Copy<T>{source, target}, target, source);
}

struct Windows {
  std::optional<Stencil> spectrum;
  Stencil stencil;
  int64_t stride, padding;
  int64_t kernel;  // the size of the convolution's filter, which sets that of its output

  // `sizes` are the size, the stride, the padding, whether the tables end with a spectrum's,
  // and the kernel.
  template <class Number>
  Windows(TensorList tables, at::ArrayRef<Number> sizes, const Tensor& like)
      : stencil(
            tables.slice(0, tables.size() - (sizes.at(3) && tables.size() > 4 ? 4 : 0)),
            sizes[0],
            like),
        stride(sizes[1]),
        padding(sizes[2]),
        kernel(sizes.at(4)) {
    TORCH_CHECK_VALUE(
        stride > 0 && padding >= 0, "stride must be positive, and padding at least 0");
    if (sizes[3]) spectrum.emplace(tables.slice(tables.size() - 4), 1, like);
    TORCH_CHECK_VALUE(
        on_each() || slices() == stencil.components(), "the stencil does not fit the spectrum");
  }

  int64_t components() const { return spectrum ? spectrum->components() : stencil.components(); }
  // What the stencil slides over. A stencil of one component takes each on its own.
  int64_t slices() const { return spectrum ? spectrum->features() : stencil.components(); }
  bool on_each() const { return stencil.components() == 1; }
  int64_t features() const { return stencil.features() * (on_each() ? slices() : 1); }
  int64_t overlap() const { return (stencil.size - 1) / stride; }

  // The pixels under a tile of windows, padding included.
  Tile under(const Tile& tile) const {
    const auto reach = [&](int64_t count) { return (count - 1) * stride + stencil.size; };
    return {tile.n,      tile.h * stride - padding, tile.w * stride - padding,
            tile.images, reach(tile.rows),          reach(tile.columns)};
  }
};

// Analyses the tiles of an image into a buffer, or synthesises them from it.
template <class Backend, class T>
class Slide {
  static constexpr int64_t kPatchBytes = 128 << 10;
  const Windows& windows;
  const Field<T> image;
  const Buffer<T>& features;
  const Way way;
  const Tile piece;                // the most windows on one patch
  std::optional<Buffer<T>> patch;  // unless the stencil can slide over the image itself
  Transform<T> spectrum, stencil;

 public:
  Slide(
      const Windows& windows,
      const Tensor& x,
      const Buffer<T>& features,
      const Tiling& tiling,
      Way way,
      const void* bias = nullptr)
      : windows(windows), image(x), features(features), way(way), piece(piece_of(tiling)) {
    Field<T> pixels = image;
    if (windows.spectrum || windows.padding || windows.stencil.size > 1) {
      patch.emplace(x, tiling.workers, windows.under(piece).count(), x.size(1), windows.slices());
      pixels = patch->of(windows.under(piece), 0);
    }
    if (windows.spectrum) {
      spectrum = Backend::transform(windows.spectrum->chain(1, way, bias), image, pixels);
    }
    const Chain chain = windows.stencil.chain(windows.stride, way, spectrum ? nullptr : bias);
    stencil = Backend::transform(chain, sliced(pixels), sliced(features.of(piece, 0)));
  }

  void operator()(const Tile& tile, int64_t worker) const {
    const Field<T> values = sliced(features.of(tile, worker));
    if (!patch) return stencil(image.part(windows.under(tile)), values);
    for (int64_t n = 0; n < tile.images; n += piece.images) {
      for (int64_t h = 0; h < tile.rows; h += piece.rows) {
        for (int64_t w = 0; w < tile.columns; w += piece.columns) {
          Tile here{
              n,
              h,
              w,
              std::min(piece.images, tile.images - n),
              std::min(piece.rows, tile.rows - h),
              std::min(piece.columns, tile.columns - w)};
          const Field<T> part = values.part(here);
          here.n += tile.n, here.h += tile.h, here.w += tile.w;
          through_patch(windows.under(here), part, worker);
        }
      }
    }
  }

 private:
  // Where windows share few pixels, a worker takes so few at a time that the patch stays in cache.
  Tile piece_of(const Tiling& tiling) const {
    const int64_t most = kPatchBytes / (image.size.c * windows.slices() * sizeof(T));
    Tile piece = tiling.largest;
    if (!tiling.serial || windows.overlap() > 1) return piece;
    for (int64_t* side : {&piece.images, &piece.rows, &piece.columns}) {
      while (*side > 1 && windows.under(piece).count() > most) *side = divide_up(*side, 2);
    }
    return piece;
  }

  void through_patch(const Tile& region, const Field<T>& values, int64_t worker) const {
    const Field<T> whole = patch->of(windows.under(piece), worker);
    const Field<T> pixels = whole.part({0, 0, 0, region.images, region.rows, region.columns});
    const Tile inside = within_image(region);
    const Field<T> part = image.part(inside),
                   copied = whole.part(
                       {0, inside.h - region.h, inside.w - region.w, inside.images, inside.rows,
                        inside.columns});

    const bool reads_image = way == Way::kAnalyse || (way == Way::kAdd && !spectrum);
    if (way != Way::kSet && (!reads_image || inside.count() < region.count())) clear(pixels);
    if (reads_image) spectrum ? spectrum(part, copied) : copy<Backend>(part, copied);
    stencil(sliced(pixels), values);
    if (way != Way::kAnalyse) spectrum ? spectrum(part, copied) : copy<Backend>(copied, part);
  }

  Tile within_image(const Tile& region) const {
    const auto rows = [&](int64_t h) { return std::clamp<int64_t>(h, 0, image.size.h); };
    const auto columns = [&](int64_t w) { return std::clamp<int64_t>(w, 0, image.size.w); };
    const int64_t h = rows(region.h), w = columns(region.w);
    return {
        region.n,
        h,
        w,
        region.images,
        rows(region.h + region.rows) - h,
        columns(region.w + region.columns) - w};
  }

  // Each row as one run of channels.
  static void clear(Field<T> pixels) {
    pixels.size = {pixels.size.n, pixels.size.w * pixels.step.w, 1, pixels.size.h, 1};
    Backend::for_each_site(Clear<T>{pixels}, pixels);
  }

  // For a stencil that takes each slice on its own, they are so many more channels.
  Field<T> sliced(Field<T> field) const {
    const int64_t slices = windows.on_each() ? windows.slices() : 1;
    field.size.c *= slices, field.size.g /= slices, field.step.g *= slices;
    return field;
  }
};

}  // namespace equiplug
