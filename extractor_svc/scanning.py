"""The compiled pass over raw log bytes."""

from aislemap.kernels.machine_code import Kernel

KERNEL = Kernel(
    "extractor_svc.kernel",
    {"sift": "sift", "index_domains": "domains", "number_hashes": "numbers", "mark_ipv4": "addresses"},
)
