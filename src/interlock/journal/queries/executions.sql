-- name: execution_head
select head_seq, head_mac, attempt_id from executions where id = :id

-- name: execution_by_key
select * from executions where tenant = :tenant and start_key = :key

-- name: executions_newest
select * from executions
where (:status is null or status = :status) and (:conversation is null or conversation_id = :conversation)
order by created_at desc, id desc limit :limit

-- name: executions_of_conversation
select * from executions where conversation_id = :conversation order by created_at, rowid

-- name: executions_of_tree
select * from executions where root_id = :root order by created_at, rowid

-- name: executions_below
with recursive below (id) as (
    select id from executions where parent_id = :id
    union all
    select executions.id from executions join below on executions.parent_id = below.id
)
select executions.* from below cross join executions using (id) order by created_at, executions.rowid

-- name: executions_following
select * from executions where follows_id = :id

-- name: execution_latest_turn
select * from executions where conversation_id = :conversation and message_id is not null
order by created_at desc, rowid desc limit 1

-- name: run_has_branched
select 1 from executions where run_id = :run and origin_id is not null limit 1

-- name: executions_owned
select id, head_seq, attempt_id from executions where worker_id = :worker

-- name: executions_past_lease
select executions.* from executions join leases on leases.id = executions.worker_id
where worker_id is not null and worker_id != :worker
    and (leases.ended_at is not null or leases.expires_at < :now)

-- name: executions_to_resume
select * from executions indexed by executions_to_resume where resume_seq is not null and {runnable}

-- name: executions_due
select * from executions indexed by executions_due
where wake_at <= :now and attempt_id is null and resume_seq is null and {runnable}
    and queue not in (select value from json_each(:full_queues))
    and (:max_recoveries is null or recoveries <= :max_recoveries)
order by priority desc, wake_at, rowid limit :limit

-- name: executions_next_due
select wake_at from executions indexed by executions_due where wake_at > :now order by wake_at limit 1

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
limit 1

-- name: runnable
(
    (program in (select value from json_each(:programs)) or module in (select value from json_each(:modules)))
    and (:conversation is null or conversation_id = :conversation)
)

-- name: tree_usage
select
    sum(used_tokens), sum(used_cost), sum(used_effects),
    sum(used_active_seconds + case when status = 'running' then :now - status_at else 0 end),
    sum(used_waiting_seconds + case
        when status = 'waiting' and reason not in ('child', 'budget') then :now - status_at else 0
    end)
from executions where root_id = :root
