-- name: triggers_of_tenant
select * from triggers where tenant = :tenant order by name

-- name: schedules_due
select * from triggers where (next_at <= :now or requested_at is not null) and paused is null

-- name: remove_trigger
delete from triggers where tenant = :tenant and name = :name

-- name: pause_restored_schedules
update triggers set paused = 'restored' where kind = 'schedule' and paused is null returning name

-- A retry belongs to the same run, and so does a child that has outlived its parent.
-- name: run_is_unfinished
select 1 from executions indexed by executions_unfinished
where status not in ('completed', 'failed', 'cancelled') and run_id = :run
    and conversation_id = (select conversation_id from executions where id = :run)
limit 1

-- name: channels_of_tenant
select * from channels where tenant = :tenant order by name

-- name: remove_channel
delete from channels where tenant = :tenant and name = :name

-- name: remove_notices
delete from notices where tenant = :tenant and channel = :name

-- name: write_notices
insert into notices (subject_id, channel, tenant, execution_id, kind, address, created_at, due_at, state, tries)
select cast(:wait as text), channel, tenant, cast(:execution as text), kind, address, {the_time}, {the_time}, 'pending', 0
from (
    select name as channel, tenant, 'wait' as kind, cast(null as text) as address from channels
    where tenant = :tenant and kinds like :kind
    union all
    select channel, tenant, 'status', address from notices where subject_id = :root and kind = 'reply'
) as wanted

-- name: the_time
cast(:now as double precision)

-- A wait that a reconciler may yet settle needs nobody.
-- name: notice_is_due
state = 'pending' and due_at <= :now and case
    when kind = 'reply' then exists (
        select 1 from executions where id = subject_id and status in ('completed', 'failed', 'cancelled')
    )
    else not exists (select 1 from waits where id = subject_id and automatic)
end

-- name: channels_due
select distinct tenant, channel from notices indexed by notices_pending where {notice_is_due}

-- name: notice_due
select * from notices indexed by notices_pending where tenant = :tenant and channel = :channel and {notice_is_due}
order by created_at, subject_id limit 1 /* postgres: for update skip locked */

-- name: notices_backlog
select channel, count(*), min(created_at) from notices indexed by notices_pending
where state = 'pending' and tenant = :tenant
    and exists (select 1 from waits where id = subject_id and waits.state = 'open')
group by channel

-- name: notice_latest_problem
select problem from notices indexed by notices_pending
where state = 'pending' and tenant = :tenant and channel = :channel and problem is not null
order by due_at desc limit 1

-- name: prune_notices
delete from notices where execution_id in ({listed})
