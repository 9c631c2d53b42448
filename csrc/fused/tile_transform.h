// Applies the input transform to one tile of an image at a time, writing to a buffer. Its adjoint,
// which reads the buffer, is the output transform.
#pragma once

#include "../common/copy.h"
#include "../ops/transform.h"
#include "tiles.h"
#include "windows.h"

namespace equiplug {

template <class Backend, class T>
class TileTransform {
  static constexpr int64_t kPatchBytes = 128 << 10;
  const Windows& windows;
  const Field<T> image;
  const Buffer<T>& features;
  const Mode mode;
  // A tile is processed in pieces of at most this many windows.
  const Tile piece;
  // This holds a padded copy of a piece's pixels, unless the stencil can read the image directly.
  std::optional<Buffer<T>> patch;
  Transform<T> spectrum, stencil;

 public:
  TileTransform(
      const Windows& windows,
      const Tensor& x,
      const Buffer<T>& features,
      const Tiling& tiling,
      Mode mode,
      const void* bias = nullptr)
      : windows(windows), image(x), features(features), mode(mode), piece(piece_of(tiling)) {
    Field<T> pixels = image;
    if (windows.spectrum || windows.padding || windows.stencil.size > 1) {
      patch.emplace(x, tiling.workers, windows.under(piece).count(), x.size(1), windows.slices());
      pixels = patch->of(windows.under(piece), 0);
    }
    if (windows.spectrum) {
      spectrum = Backend::transform(windows.spectrum->chain(1, mode, bias), image, pixels);
    }
    const Chain chain = windows.stencil.chain(windows.stride, mode, spectrum ? nullptr : bias);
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
          through_patch(windows.under(here), values.part(here.relative_to(tile)), worker);
        }
      }
    }
  }

 private:
  // If windows overlap little, a worker takes pieces small enough for the patch to stay in cache.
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
    const Field<T> pixels =
        patch->of(windows.under(piece), worker).part(region.relative_to(region));
    const Field<T> part = image.part(inside), copied = pixels.part(inside.relative_to(region));

    const bool reads_image = mode == Mode::kAnalyse || (mode == Mode::kAdd && !spectrum);
    if (reads_image || mode == Mode::kAdd) {
      clear_around<Backend>(pixels, reads_image ? inside.relative_to(region) : Tile{});
    }
    if (reads_image) spectrum ? spectrum(part, copied) : copy<Backend>(part, copied);
    stencil(sliced(pixels), values);
    if (mode != Mode::kAnalyse) spectrum ? spectrum(part, copied) : copy<Backend>(copied, part);
  }

  // A stencil of one component applies to each slice separately, so the slices become channels.
  Field<T> sliced(Field<T> field) const {
    const int64_t slices = windows.is_per_slice() ? windows.slices() : 1;
    field.size.c *= slices, field.size.g /= slices, field.step.g *= slices;
    return field;
  }
};

}  // namespace equiplug
