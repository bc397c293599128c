-- Who began a task: the sender of its opening message, or the caller of its ask. Else false.
-- store/policy.py puts the starts of those two fields into `OPENING` and `ASK`, above this text.
local function requester_of(messages, task_id)
  local opening, ask = unpack(redis.call('HMGET', messages, OPENING .. task_id, ASK .. task_id))
  if not (opening or ask) then return false end
  -- A damaged record must not stop a commit.
  local parsed, name = pcall(function()
    if ask then return cjson.decode(ask).asked_by end
    local sender = cjson.decode(opening)[2][2]
    return sender and sender[3]
  end)
  return parsed and type(name) == 'string' and name
end
