-- name: execution_at_head
select 1 from executions where id = :id and head_seq = :seq and head_mac = :mac and attempt_id = :attempt

-- Anything that its end has to close, settle or wake. Most executions have none.
-- name: execution_loose_ends
select 1 from waits where execution_id = :execution and state = 'open'
union all
select 1 from waits where target = :execution and state = 'open'
union all
select 1 from commands where execution_id = :execution and state = 'accepted'
union all
select 1 from effects indexed by effects_unsettled where execution_id = :execution and {unsettled}
limit 1

-- name: execution_by_key
select * from executions where tenant = :tenant and start_key = :key

-- name: key_is_taken
select 1 from executions where tenant = :tenant and start_key = :key
union all
select 1 from commands where tenant = :tenant and id = :steer
union all
select 1 from spent_ids where tenant = :tenant and id = :steer

-- name: executions_of_conversation
select * from executions where conversation_id = :conversation order by rowid

-- name: executions_of_tree
select * from executions where root_id = :root order by rowid

-- name: below
below (id) as (
    select id from executions where parent_id = :id
    union all
    select executions.id from executions join below on executions.parent_id = below.id
)

-- name: executions_below
with recursive {below}
select executions.* from below cross join executions where executions.id = below.id
order by executions.rowid

-- name: executions_unfinished_below
with recursive {below}
select executions.* from below cross join executions
where executions.id = below.id and status not in ('completed', 'failed', 'cancelled')

-- name: executions_following
select * from executions where follows_id = :id

-- name: execution_latest_turn
select * from executions where conversation_id = :conversation and message_id is not null
order by rowid desc limit 1

-- name: run_has_branched
select 1 from executions where run_id = :run and origin_id is not null limit 1

-- name: executions_owned
select id, head_seq, attempt_id, attempt_seq from executions where worker_id = :worker

-- name: executions_past_lease
select executions.* from executions join leases on leases.id = executions.worker_id
where worker_id is not null and worker_id != :worker
    and (leases.ended_at is not null or leases.expires_at < :now)

-- name: executions_outlook
select
    (select wake_at from {by_wake} and wake_at > :now order by wake_at limit 1),
    exists (select 1 from executions indexed by executions_to_resume where resume_seq is not null and {runnable}),
    exists (select 1 from {by_wake} and wake_at <= :now)

-- name: by_wake
executions indexed by executions_by_wake where wake_at is not null /* postgres: and depth >= 0 */

-- name: executions_to_resume
select * from executions indexed by executions_to_resume where resume_seq is not null and {runnable}
limit :limit /* postgres: for update skip locked */

-- Hops from one tenant, queue and priority to the next, so that neither a backlog nor sleepers are read through.
-- name: lanes_due
with recursive hops (id) as (
    select (select id from executions indexed by executions_by_lane where wake_at is not null order by {lane} limit 1)
    union all
    select (
        select id from executions indexed by executions_by_lane
        where wake_at is not null and ({lane}) > (here.tenant, here.queue, here.priority) order by {lane} limit 1
    )
    from hops join executions as here using (id)
)
select tenant, queue, priority from hops cross join executions as lane
where lane.id = hops.id and (
    select wake_at from executions indexed by executions_by_lane
    where tenant = lane.tenant and queue = lane.queue and priority = lane.priority and {claimable}
    order by wake_at limit 1
) is not null
order by priority desc

-- name: lane
tenant, queue, priority

-- name: executions_due
select * from executions indexed by executions_by_lane
where tenant = :tenant and queue = :queue and priority = :priority and {claimable}
order by wake_at, rowid limit :limit /* postgres: for update skip locked */

-- name: claimable
{due_here} and (handed_until is null or handed_until <= :now or handed_for != wake_at)

-- name: due_here
wake_at <= :now and attempt_id is null and resume_seq is null and {runnable} and {provided}
and (recoveries <= :max_recoveries or :max_recoveries is null)

-- name: provided
case when provider is null then (queue in (select value from json_each(:unusual_queues))) != :is_usual
else provider = :provider end

-- name: execution_due
select * from executions where id = :id and {due_here}

-- In two stages, or PostgreSQL would look for the few among all that are due.
-- name: handovers_outstanding
with handed as materialized (select * from executions indexed by executions_handed where handed_until is not null)
select tenant, queue, count(*) from handed
where handed_until > :now and handed_for = wake_at and {due_here}
group by tenant, queue

-- name: queue_loads
select queue, count(*) from executions
where worker_id is not null and status in ('running', 'cancelling') group by queue

-- Anything that goes on without a person. The deadline of a person's wait does not count.
-- name: executions_can_progress
select 1 from executions where worker_id is not null and {runnable}
union all
select 1 from executions where resume_seq is not null and {runnable}
union all
select 1 from executions where wake_at is not null and {runnable} and (
    wake_at <= :now
    or exists (
        select 1 from waits where execution_id = executions.id and state = 'open'
            and (automatic or (executions.status = 'waiting' and kind in ('timer', 'signal') and due_at is not null))
    )
    or executions.reason = 'retry'
)
union all
select 1 from processes indexed by processes_running where state = 'running' and exists (
    select 1 from waits where target = processes.id and waits.state = 'open' and exists (
        select 1 from executions where executions.id = waits.execution_id and status = 'waiting' and {runnable}
    )
)
limit 1

-- name: runnable
(
    (program in (select value from json_each(:programs)) or module in (select value from json_each(:modules)))
    and (conversation_id = :conversation or :conversation is null)
    and (provider is null or provider = 'local' or :has_temporal)
)

-- name: tree_usage
select
    cast(sum(used_tokens) as bigint), sum(used_cost), cast(sum(used_effects) as bigint),
    sum(used_active_seconds + case when status = 'running' then :now - status_at else 0 end),
    sum(used_waiting_seconds + case
        when status = 'waiting' and reason not in ('child', 'budget') then :now - status_at else 0
    end)
from executions where root_id = :root
