#!lua flags=allow-oom
-- Let the lease run for so many more seconds, or end it with 0, if this token still holds it.
local lease = unpack(KEYS)
local token, seconds = unpack(ARGV)

return redis.call('GET', lease) == token and redis.call('EXPIRE', lease, seconds)
