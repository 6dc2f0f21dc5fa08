"""The sliding window and the budget's counts, as scripts that the server runs atomically and on its own clock.

An entry has two keys: a sorted set of its requests by the time at which each stops counting, and a hash of their tokens
with the sum under `total`. Both expire a window after the last request.
"""

#: Takes the request's id, its tokens, the two limits (0 for none) and the window.
#: Gives the milliseconds to wait or 0, and the requests and tokens that the whole fleet has in the window.
TAKE = """
local uses, spent, id = KEYS[1], KEYS[2], ARGV[1]
local tokens, max_requests, max_tokens = tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local function tokens_of(field) return tonumber(redis.call('HGET', spent, field)) or 0 end
local function use_at(rank) return redis.call('ZRANGE', uses, rank, rank, 'WITHSCORES') end

for _, old in ipairs(redis.call('ZRANGEBYSCORE', uses, '-inf', now)) do
  redis.call('HINCRBY', spent, 'total', 0 - tokens_of(old))
  redis.call('HDEL', spent, old)
  redis.call('ZREM', uses, old)
end
local count, free_at = redis.call('ZCARD', uses), now
if count == 0 then redis.call('DEL', spent) end
if max_requests > 0 and count >= max_requests then free_at = tonumber(use_at(count - max_requests)[2]) end
local excess = max_tokens > 0 and tokens_of('total') + tokens - max_tokens or 0
for rank = 0, count - 1 do
  if excess <= 0 then break end
  local use = use_at(rank)
  excess = excess - tokens_of(use[1])
  free_at = math.max(free_at, tonumber(use[2]))
end
if free_at > now then return {free_at - now, count, tokens_of('total')} end

redis.call('ZADD', uses, now + ARGV[5], id)
redis.call('HSET', spent, id, tokens)
redis.call('HINCRBY', spent, 'total', tokens)
redis.call('PEXPIRE', uses, ARGV[5])
redis.call('PEXPIRE', spent, ARGV[5])
return {0, count + 1, tokens_of('total')}
"""

#: Takes a request's id and the tokens that it really used.
SETTLE = """
local estimate = redis.call('HGET', KEYS[2], ARGV[1])
if estimate then
  redis.call('HINCRBY', KEYS[2], 'total', ARGV[2] - estimate)
  redis.call('HSET', KEYS[2], ARGV[1], ARGV[2])
end
return 0
"""

#: The budget's change to several accounts, each in one of the keys. Takes the amounts to add to `reserved` and `spent`,
#: the seconds to keep the keys, and each account's holder and limit. Gives their earlier `spent` and `reserved`.
CHANGE_SPEND = """
local reserving, before, fits = tonumber(ARGV[1]), {}, true
for i, key in ipairs(KEYS) do
  local holder, limit = ARGV[2 + 2 * i], tonumber(ARGV[3 + 2 * i])
  local amounts = redis.call('HMGET', key, 'spent:' .. holder, 'reserved:' .. holder)
  before[i] = {tonumber(amounts[1]) or 0, tonumber(amounts[2]) or 0}
  if reserving > 0 and before[i][1] + before[i][2] + reserving > limit then fits = false end
end
if not fits then return before end

for i, key in ipairs(KEYS) do
  local holder = ARGV[2 + 2 * i]
  redis.call('HINCRBY', key, 'spent:' .. holder, ARGV[2])
  if redis.call('HINCRBY', key, 'reserved:' .. holder, ARGV[1]) <= 0 then
    redis.call('HDEL', key, 'reserved:' .. holder)
  end
  redis.call('EXPIRE', key, ARGV[3])
end
return before
"""
