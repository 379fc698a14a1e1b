#!lua flags=no-writes
-- The feed after a replica's place in it, or nil if the replica must be loaded again.
local meta, feed = unpack(KEYS)
local generation, place = unpack(ARGV)

-- A place can vanish: the feed is trimmed, and a Redis that restarts may lose its last writes.
if redis.call('HGET', meta, 'generation') ~= generation or #redis.call('XRANGE', feed, place, place) == 0 then
  return nil
end
return redis.call('XRANGE', feed, '(' .. place, '+')
