"""Where a run's steps are done."""

from typing import NamedTuple

from aislemap_app.engines.engine import Engine, Work
from extractor_svc.duplicates import Reduced, ReduceTask
from extractor_svc.shards import ShardResult, ShardTask


class Workers(NamedTuple):
    engine: Engine
    label_shard: Work[ShardTask, ShardResult]
    reduce_shard: Work[ReduceTask, Reduced]
    shard_bytes: int
