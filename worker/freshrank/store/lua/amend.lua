#!lua flags=allow-oom
-- Replace or remove dead letters that are still there. Removing is a way out of a full Redis, hence the flag.
-- ARGV: (source, new letter) for each. An empty letter removes it.
local dead, state = unpack(KEYS)
local removed = 0
for i = 1, #ARGV, 2 do
  local size = redis.call('HSTRLEN', dead, ARGV[i])
  if size > 0 then
    if ARGV[i + 1] == '' then
      removed = removed + redis.call('HDEL', dead, ARGV[i])
    else
      redis.call('HSET', dead, ARGV[i], ARGV[i + 1])
    end
    redis.call('HINCRBY', state, 'dead_bytes', #ARGV[i + 1] - size)
  end
end
return removed
