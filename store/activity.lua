-- Logs one source's verdicts and counts them. A frame that is posted again counts once.
local prefix, source, time, minute = ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local most_frames, most_sources, rate_seconds = tonumber(ARGV[5]), tonumber(ARGV[6]), ARGV[7]

for at = 8, #ARGV, 4 do
  local id, verdict, live, record = unpack(ARGV, at, at + 3)
  if redis.call('HSETNX', prefix .. 'log', id, record) == 1 then
    redis.call('RPUSH', prefix .. 'log-order', id)
    redis.call('HINCRBY', prefix .. 'totals:' .. source, verdict, 1)
    if live == '1' then
      redis.call('HINCRBY', prefix .. 'minute:' .. minute .. ':' .. source, verdict, 1)
      redis.call('EXPIRE', prefix .. 'minute:' .. minute .. ':' .. source, rate_seconds)
    end
  end
end
redis.call('ZADD', prefix .. 'seen', time, source)

while redis.call('LLEN', prefix .. 'log-order') > most_frames do
  redis.call('HDEL', prefix .. 'log', redis.call('LPOP', prefix .. 'log-order'))
end
while redis.call('ZCARD', prefix .. 'seen') > most_sources do
  redis.call('DEL', prefix .. 'totals:' .. redis.call('ZPOPMIN', prefix .. 'seen')[1])
end
