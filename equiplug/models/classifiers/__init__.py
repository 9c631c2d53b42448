from .heads import InvariantHead, VectorHead
from .patch_classifier import PatchClassifier

__all__ = ["InvariantHead", "PatchClassifier", "VectorHead"]
