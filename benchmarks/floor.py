"""The floor: batches of 500 passed unparsed through one script. No rule, no state."""

import sys

from redis import Redis

SCRIPT = """
local ids = {}
for i = 2, #ARGV, 2 do
  ids[i / 2] = ARGV[i]
  redis.call('XADD', KEYS[2], '*', 'update', ARGV[i + 1])
  redis.call('PUBLISH', ARGV[1], ARGV[i + 1])
end
return redis.call('XACK', KEYS[1], 'floor', unpack(ids))
"""

url, stream, channel = sys.argv[1:]
redis = Redis.from_url(url, protocol=2)
redis.xgroup_create(stream, "floor", "0", mkstream=True)
forward = redis.register_script(SCRIPT)
while True:
    for _, entries in redis.xreadgroup("floor", "one", {stream: ">"}, count=500, block=2000):
        arguments = [part for entry, fields in entries for part in (entry, fields[b"event"])]
        forward([stream, f"{{{stream}}}:updates"], [channel, *arguments])
