"""Saves memory by storing a frame as its JPEG, a tenth of the size, and caching only recently used frames decoded."""

import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from camtuner.core.imaging.images import BgrImage

MAX_DECODED_IMAGES = 24
"""The size of the process-wide cache. It fits the frames before and after a write, for a few concurrent trials."""

Decoder = Callable[[], BgrImage]


class _DecodedPixels:
    """The `base` of an array from `decode_evictable`. It owns the pixels, and has the function that recreates them."""

    def __init__(self, decode: Decoder) -> None:
        """Calls `decode`, keeps it for later calls, and exposes the pixels through NumPy's array interface."""
        self.decode = decode
        self._pixels = decode()
        self.__array_interface__ = self._pixels.__array_interface__


@dataclass(eq=False)
class _CacheKey:
    """Only the object with the field refers to its key, so the cache entry is deleted along with that object."""

    decode: Decoder


_cache = weakref.WeakKeyDictionary[_CacheKey, BgrImage]()
_cache_lock = threading.Lock()


def decode_evictable(decode: Decoder) -> BgrImage:
    """Returns the result of `decode()`, marked so that a `CachedImageField` may evict it and call `decode` again.

    A view or a copy of the result is not marked.
    """
    return np.asarray(_DecodedPixels(decode))


def find_decoder(image: BgrImage) -> Decoder | None:
    """Returns the function that recreates `image`, or None if `image` is not from `decode_evictable`."""
    pixel_owner: object = image.base
    return pixel_owner.decode if isinstance(pixel_owner, _DecodedPixels) else None


class CachedImageField:
    """A descriptor for a dataclass field that contains an image.

    An image from `decode_evictable` is stored in the cache. Any other, such as an RTSP frame, is stored directly.
    """

    def __set__(self, instance: object, image: BgrImage) -> None:
        """Stores `image` on `instance`: as a cache entry if it is from `decode_evictable`, and otherwise directly."""
        if decode := find_decoder(image):
            key = _CacheKey(decode)
            vars(instance)["_stored_image"] = key
            _add_to_cache(key, image)
        else:
            vars(instance)["_stored_image"] = image

    def __get__(self, instance: object, _: type) -> BgrImage:
        """Returns the image of `instance`, decoding it again if it was evicted from the cache.

        A cached image becomes the most recently used entry.
        """
        if instance is None:
            raise AttributeError  # This tells `dataclass` that the field has no default.
        stored: BgrImage | _CacheKey = vars(instance)["_stored_image"]
        if not isinstance(stored, _CacheKey):
            return stored
        image = _cache.get(stored)
        if image is None:
            image = decode_evictable(stored.decode)
        _add_to_cache(stored, image)
        return image


def _add_to_cache(key: _CacheKey, image: BgrImage) -> None:
    """Stores `image` as the most recently used entry, and evicts the oldest beyond `MAX_DECODED_IMAGES`."""
    with _cache_lock:
        _cache.pop(key, None)
        _cache[key] = image
        for oldest_key in list(_cache)[:-MAX_DECODED_IMAGES]:
            del _cache[oldest_key]
