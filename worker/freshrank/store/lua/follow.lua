#!lua flags=no-writes
-- The catalogue's version and the feed after a replica's place in it, or nil if it must be loaded again.
local meta, feed = unpack(KEYS)
local generation, place = unpack(ARGV)

-- A place can vanish: the feed is trimmed, and a Redis that restarts may lose its last writes.
if redis.call('HGET', meta, 'generation') ~= generation or #redis.call('XRANGE', feed, place, place) == 0 then
  return nil
end
return {tonumber(redis.call('HGET', meta, 'catalogue') or 0), redis.call('XRANGE', feed, '(' .. place, '+')}
