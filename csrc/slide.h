// Analyses the tiles of an image into a buffer, or synthesises them from it.
#pragma once

#include "copy.h"
#include "tiles.h"
#include "transform.h"
#include "windows.h"

namespace equiplug {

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
    Tile next = piece;
    for (next.n = tile.n; next.n < tile.n + tile.images; next.n += piece.images) {
      for (next.h = tile.h; next.h < tile.h + tile.rows; next.h += piece.rows) {
        for (next.w = tile.w; next.w < tile.w + tile.columns; next.w += piece.columns) {
          const Tile here = next.within(tile);
          through_patch(windows.under(here), values.part(here.seen_from(tile)), worker);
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
    const Tile inside = region.within(image.whole());
    const Field<T> pixels = patch->of(windows.under(piece), worker).part(region.seen_from(region));
    const Field<T> part = image.part(inside), copied = pixels.part(inside.seen_from(region));

    const bool reads_image = way == Way::kAnalyse || (way == Way::kAdd && !spectrum);
    if (reads_image || way == Way::kAdd) {
      clear_around<Backend>(pixels, reads_image ? inside.seen_from(region) : Tile{});
    }
    if (reads_image) spectrum ? spectrum(part, copied) : copy<Backend>(part, copied);
    stencil(sliced(pixels), values);
    if (way != Way::kAnalyse) spectrum ? spectrum(part, copied) : copy<Backend>(copied, part);
  }

  // For a stencil that takes each slice on its own, they are so many more channels.
  Field<T> sliced(Field<T> field) const {
    const int64_t slices = windows.on_each() ? windows.slices() : 1;
    field.size.c *= slices, field.size.g /= slices, field.step.g *= slices;
    return field;
  }
};

}  // namespace equiplug
