"""An executor as forgetful as a cluster may be: all is serialised and no state survives."""

import pickle


def forgetful(step, shards):
    for shard in shards:
        remote_step, remote_shard = pickle.loads(pickle.dumps((step, shard)))
        yield pickle.loads(pickle.dumps(remote_step(remote_shard.block())))
