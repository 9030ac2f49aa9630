-- Holds a request until its backend has a server. held_requests.py has the router's side.

local POLL_MILLISECONDS = 10
local ASK_SECONDS = 0.25

local asked_at, give_up = {}, {}

local function now()
    local time = core.now()
    return time.sec + time.usec / 1e6
end

-- If the router does not answer, it may be restarting, so the requests keep waiting.
local function ask(backend, path)
    local socket = core.tcp()
    socket:settimeout(1)
    if socket:connect("unix@" .. path) then
        socket:send(backend .. "\n")
        give_up[backend] = socket:receive("*l") == "no"
    end
    socket:close()
end

-- After a reload the old worker gets no more servers, so it forwards the request to the new one.
local function is_replaced(txn)
    local stopping = txn.f:stopping()
    return stopping == true or stopping == 1
end

core.register_action("hold", { "http-req", "tcp-req" }, function(txn, backend, path, seconds)
    local deadline = now() + tonumber(seconds)
    while txn.f:nbsrv(backend) == 0 and now() < deadline and not is_replaced(txn) do
        if math.abs(now() - (asked_at[backend] or 0)) >= ASK_SECONDS then
            asked_at[backend], give_up[backend] = now(), false
            pcall(ask, backend, path)
        end
        if give_up[backend] then
            return
        end
        core.msleep(POLL_MILLISECONDS)
    end
end, 3)
