#!lua
-- Make a generation the current one. Generation 0 needs an empty namespace, and any other the lease.
local meta, manifests, lease, feed = unpack(KEYS)
local format, generation, manifest, token, first_place, shared = unpack(ARGV)

local current = redis.call('HGET', meta, 'generation')
if (generation == '0' and current) or (generation ~= '0' and redis.call('GET', lease) ~= token) then
  return 0
end
redis.call('XADD', feed, first_place, 'fields', '', 'positives', '', 'shared', shared)
redis.call('HSET', manifests, generation, manifest)
redis.call('HSET', meta, 'format', format, 'generation', generation, 'previous', current or generation)
return 1
