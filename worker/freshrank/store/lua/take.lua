#!lua flags=allow-oom
-- Read a hash and delete it, with no write in between.
local all = redis.call('HGETALL', KEYS[1])
redis.call('UNLINK', KEYS[1])
return all
