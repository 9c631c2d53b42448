from .color_rpn_head import ColorRPNHead

__all__ = ["ColorRPNHead"]
