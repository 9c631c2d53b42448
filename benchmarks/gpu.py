"""What ``layers.py --device cuda`` leaves out: whole blocks, large batches and bandwidth."""

import argparse
from functools import partial

import torch
from layers import TABLE_5_1, Case, ceconv_case, handed_over, rotation_case, row_of
from tables import print_table
from timing import race
from torch.nn import BatchNorm2d, ReLU, Sequential

from equiplug import nn
from equiplug.ops.fused.epilogue import Epilogue
from equiplug.ops.orientation import OrientationPooling


def block(rotations: int, batch: int, side: int) -> Case:
    case = ceconv_case(rotations, batch, 256, 256, 3, 1, side, kind=f"{rotations} rotations, ")
    peers = [(Sequential(peer, BatchNorm2d(256 * rotations), ReLU()), x) for peer, x in case.peers]
    ours = Sequential(case.layer, nn.GroupBatchNorm2d(256), ReLU())
    return case._replace(layer=ours, peers=peers)


def print_bandwidth(shrink: int, dtype: torch.dtype) -> None:
    print("\n## Pooling, as a share of the bandwidth of a copy\n")
    pools: dict[str, tuple[Epilogue | torch.nn.Module, int]] = {
        "coset max": (nn.GroupCosetMaxPool(), 3),
        "orientation": (OrientationPooling(torch.randn(1, 16, 11)), 11),
    }
    for name, (pool, components) in pools.items():
        x = handed_over(torch.randn(32 // shrink, 128, components, 64, 64, dtype=dtype))
        copy, moved = torch.empty_like(x), x.numel() + pool(x).numel()
        pooling, copying = race([partial(pool, x), partial(copy.copy_, x)], 0.3)
        print(f"- {name}: {moved / pooling / (2 * x.numel() / copying):.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--bfloat16", action="store_true", help="instead of TF32")
    parser.add_argument("--shrink", type=int, default=1, help="divides every batch")
    args = parser.parse_args()
    torch.set_default_device(args.device)
    torch.backends.cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = True
    with torch.autocast(args.device, torch.bfloat16, enabled=args.bfloat16):
        blocks = (block(n, 32 // args.shrink, side) for n in (3, 6) for side in (16, 32))
        print_table("CEConv2d, norm and ReLU", map(row_of, blocks), 0.3)
        for build in (nn.CliffordConv2d, nn.SteerableCliffordConv2d):
            cases = (rotation_case(build, 200 // args.shrink, *shape[1:]) for shape in TABLE_5_1)
            print_table(build.__name__, map(row_of, cases), 0.3)
    print_bandwidth(args.shrink, torch.bfloat16 if args.bfloat16 else torch.float32)


if __name__ == "__main__":
    main()
