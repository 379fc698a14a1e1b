#!lua
-- Make a generation the current one. Generation 0 needs an empty namespace, and any other the lease.
-- Returns the place that opens its feed. That is a time, since numbers start again if Redis is emptied.
local meta, manifests, lease, feed, checkpoint = unpack(KEYS)
local format, generation, manifest, token, shared = unpack(ARGV)

local current = redis.call('HGET', meta, 'generation')
if (generation == '0' and current) or (generation ~= '0' and redis.call('GET', lease) ~= token) then
  return nil
end
local place = redis.call('XADD', feed, '*', 'fields', '', 'positives', '', 'shared', shared)
redis.call('HSET', checkpoint, 'place', place)
redis.call('HSET', manifests, generation, manifest)
redis.call('HSET', meta, 'format', format, 'generation', generation, 'previous', current or generation)
return place
