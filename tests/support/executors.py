"""An executor as forgetful as a cluster may be: all is serialised and no state survives."""

import pickle
from dataclasses import replace


def forgetful(step, shards):
    for shard in shards:
        block = replace(shard.block(), cache={})
        remote_step, remote_block = pickle.loads(pickle.dumps((step, block)))
        yield pickle.loads(pickle.dumps(remote_step(remote_block)))
