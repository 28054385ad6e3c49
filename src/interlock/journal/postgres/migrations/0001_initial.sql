-- The tables and rules of the SQLite migration of this number.
--
-- PostgreSQL parses every CHECK of a table anew for each statement that writes to it. So on the tables that
-- each step writes, the rules are domains and triggers, which it keeps compiled.
--
-- Events, contents and effects have no foreign keys here, which would be a quarter of a step's time. They are written
-- only together with their execution's row, under its lock.

create domain label as text collate "C";
create domain positive as bigint check (value > 0);
create domain status as label check (value in (
    'queued', 'running', 'recovering', 'waiting', 'paused', 'cancelling', 'completed', 'failed', 'cancelled'
));

create function wrong_guess() returns void language plpgsql as $$
begin
    raise 'Interlock guessed wrong, and runs the transaction again' using errcode = 'IL001';
end $$;

create table store (
    id integer primary key check (id = 1),
    key_check text not null,
    version integer not null
);

create function flush_on_commit() returns void language plpgsql as $$
begin
    set local synchronous_commit = on;
    -- A transaction that has written nothing does not wait for a flush. Locking a row is a write.
    if pg_current_xact_id_if_assigned() is null then
        perform from store for key share;
    end if;
end $$;

create table conversations (
    id label primary key,
    tenant label not null,
    principal text not null,
    created_at float8 not null
);

create table leases (
    id label primary key,
    pid bigint not null,
    expires_at float8 not null,
    ended_at float8
);
create index leases_held on leases (id) where ended_at is null;

create table documents (
    id label primary key,
    body bytea not null
);

create table executions (
    id label primary key,
    tenant label not null,
    principal text not null,
    source text not null,
    conversation_id label not null references conversations,
    run_id label not null,
    root_id label not null references executions,
    program label not null,
    module label not null,
    kind label not null,
    input_digest label not null,
    key_seed label not null,
    created_at float8 not null,
    updated_at float8 not null,
    status_at float8 not null,
    start_key label,
    parent_id label references executions,
    depth integer not null,
    origin_id label references executions,
    follows_id label references executions,
    message_id label,
    reply_id label,
    queue label not null,
    priority integer not null,
    revision label,
    variant label,
    code label,
    status status not null,
    reason label,
    detail_seq bigint,
    version bigint not null,
    pending label,
    resume_seq bigint,
    wake_at float8,
    cause label not null,
    cause_id label,
    generation bigint not null,
    attempt_id label,
    worker_id label references leases,
    attempt_seq bigint not null,
    head_seq bigint not null,
    head_mac bytea not null,
    checkpoint bigint not null,
    recoveries integer not null,
    budgeted boolean not null,
    used_effects bigint not null,
    used_tokens bigint not null,
    used_cost float8 not null,
    used_active_seconds float8 not null,
    used_waiting_seconds float8 not null,
    provider label,
    handed_for float8,
    handed_until float8,
    rowid bigint generated always as identity,
    constraint references_are_in_the_past check (greatest(checkpoint, attempt_seq) <= head_seq)
) with (fillfactor = 70);
create unique index executions_by_key on executions (tenant, start_key) where start_key is not null;
create index executions_by_age on executions (created_at);
create index executions_by_conversation on executions (conversation_id, rowid);
create index executions_by_change on executions (status_at, id);
create index executions_unfinished on executions (conversation_id, created_at, id, status, reason, parent_id)
where status not in ('completed', 'failed', 'cancelled');
create index executions_by_root on executions (root_id);
create index executions_by_run on executions (run_id) where origin_id is not null;
create index executions_by_parent on executions (parent_id) where parent_id is not null;
create index executions_by_turn on executions (follows_id) where follows_id is not null;
create index executions_first_turns on executions (conversation_id) where message_id is not null and follows_id is null;
create index executions_by_worker on executions (worker_id) where worker_id is not null;
-- The depth is never negative. Only a query that says so can use this index, since the planner takes no hints, and with
-- statistics it would prefer this one for a claim, which then reads the whole backlog.
create index executions_by_wake on executions (wake_at) where wake_at is not null and depth >= 0;
create index executions_by_lane on executions (tenant, queue, priority, wake_at, rowid) where wake_at is not null;
create index executions_handed on executions (handed_until) where handed_until is not null;
create index executions_to_resume on executions (id) where resume_seq is not null;

create function check_execution() returns trigger language plpgsql as $$
declare
    broken text := case
        when new.kind not in ('workflow', 'agent', 'call') then 'kind'
        when new.code not in ('keep', 'latest') then 'code'
        when new.pending not in ('pause', 'step', 'stepped', 'cancel') then 'pending'
        when new.cause not in ('initial', 'continue', 'answer', 'timer', 'recovery') then 'cause'
        when (new.attempt_id is null) != (new.worker_id is null) then 'an_attempt_has_a_worker'
        when new.status in ('running', 'cancelling') and new.attempt_id is null then 'running_has_an_owner'
        when new.status in ('waiting', 'paused', 'failed') and new.reason is null then 'a_stop_has_a_reason'
        when new.status in ('completed', 'failed') and new.detail_seq is null then 'an_end_has_an_outcome'
        when new.resume_seq is not null and new.status != 'paused' then 'only_paused_resumes'
        when (new.status = 'cancelling') = (new.pending is distinct from 'cancel') then 'cancelling_is_pending'
        when (new.parent_id is null) != (new.depth = 0) then 'a_child_is_deeper'
        when old.status in ('completed', 'failed', 'cancelled') and new.status != old.status then 'an_end_is_final'
    end;
begin
    if broken is not null then
        raise check_violation using message = broken;
    end if;
    return null;
end $$;
create trigger check_execution after insert or update of
    kind, code, pending, cause, attempt_id, worker_id, status, reason, detail_seq, resume_seq, parent_id, depth
on executions for each row execute function check_execution();

create table events (
    execution_id label not null,
    seq positive not null,
    at float8 not null,
    type label not null,
    attempt_id label,
    source text not null,
    subject_id label,
    data text not null,
    mac bytea not null,
    primary key (execution_id, seq)
);

create table contents (
    execution_id label not null,
    seq bigint not null,
    body bytea not null,
    primary key (execution_id, seq)
) with (toast_tuple_target = 8160); -- A body that fits a page needs no second table and index.

create table attachments (
    conversation_id label not null references conversations,
    id label not null,
    name text not null,
    body bytea not null,
    primary key (conversation_id, id)
);

create table effects (
    execution_id label not null,
    position label not null,
    id label not null unique,
    name label not null,
    kind label not null,
    operation label not null,
    contract_id label not null,
    fingerprint label not null,
    revision label,
    state label not null,
    reason label,
    planned_seq bigint not null,
    report_seq bigint,
    outcome_seq bigint,
    dispatches bigint not null,
    failures bigint not null,
    doubtful boolean not null,
    abandoned boolean not null,
    unheard boolean not null,
    first_dispatched_at float8,
    retry_at float8,
    updated_at float8 not null,
    verdict text,
    rule text,
    edit_seq bigint,
    asked_fingerprint text,
    primary key (execution_id, position)
);
create index effects_holding_repeats on effects (fingerprint)
where operation = 'mutation' and (state = 'unknown' or reason = 'reported' or unheard);
-- Without queries in flight, so that a query's commits write one page less.
create index effects_unsettled on effects (execution_id)
where (outcome_seq is null or state = 'unknown') and (state != 'dispatched' or operation = 'mutation');

create function check_effect() returns trigger language plpgsql as $$
declare
    broken text := case
        when new.operation not in ('query', 'mutation') then 'operation'
        when new.state not in ('planned', 'dispatched', 'succeeded', 'failed', 'not_started', 'unknown') then 'state'
        when new.planned_seq < 1 then 'planned_seq'
        when new.dispatches > 0 and new.state in ('planned', 'not_started') then 'sent_is_started'
        when new.dispatches = 0 and new.state in ('dispatched', 'unknown') then 'doubt_needs_a_dispatch'
        when new.state = 'unknown' and not (new.operation = 'mutation' and new.doubtful) then 'only_writes_are_unknown'
        when new.state = 'failed' and new.doubtful then 'doubt_is_not_failure'
        when new.state = 'succeeded' and (new.outcome_seq is null or new.report_seq is null) then 'success_has_a_result'
        when new.state = 'dispatched' and new.outcome_seq is not null then 'an_outcome_is_not_sent_again'
    end;
begin
    if broken is not null then
        raise check_violation using message = broken;
    end if;
    return null;
end $$;
create trigger check_effect after insert or update on effects for each row execute function check_effect();

create table doubts (
    effect_id label not null references effects (id),
    dispatch bigint not null check (dispatch > 0),
    worker_id label not null references leases,
    ended_at float8,
    late_result_seq bigint,
    primary key (effect_id, dispatch)
);
create index doubts_running on doubts (worker_id) where ended_at is null;

create table passages (
    effect_id label not null references effects (id),
    dispatch bigint not null check (dispatch > 0),
    gateway_id label not null references leases,
    ended_at float8,
    late_result_seq bigint,
    primary key (effect_id, dispatch)
);
create index passages_by_gateway on passages (gateway_id);
create index passages_open on passages (gateway_id) where ended_at is null;

create table waits (
    id label primary key,
    execution_id label not null references executions,
    position label not null,
    kind label not null check (kind in (
        'approval', 'question', 'reconciliation', 'budget', 'takeover', 'timer', 'child', 'signal', 'steer', 'process'
    )),
    digest label not null,
    opened_seq bigint not null,
    opened_at float8 not null,
    effect_id label references effects (id),
    target label,
    reason label,
    attempt_id label,
    due_at float8,
    automatic boolean not null,
    state label not null check (state in ('open', 'answered', 'rejected', 'expired', 'closed')),
    report_seq bigint,
    settled_seq bigint,
    settled_at float8,
    settled_by label,
    command_id label,
    constraint settled_once check ((state = 'open') = (settled_seq is null)),
    constraint about_an_effect check (
        kind not in ('approval', 'reconciliation', 'takeover') or effect_id is not null
    )
);
create index waits_by_execution on waits (execution_id, opened_seq);
create unique index waits_open_at_position on waits (execution_id, position) where state = 'open';
create index waits_open_by_age on waits (opened_at)
where state = 'open' and kind in ('approval', 'question', 'reconciliation', 'budget', 'takeover');
create index waits_open_by_target on waits (target) where state = 'open' and target is not null;
create index waits_by_effect on waits (effect_id) where effect_id is not null;

create function refuse_second_answer() returns trigger language plpgsql as $$
begin
    raise check_violation using message = 'a wait is settled once';
end $$;
create trigger an_answer_is_final before update of state on waits
for each row when (old.state != 'open') execute function refuse_second_answer();

create table twins (
    holder_id label not null,
    effect_id label not null references effects (id),
    primary key (holder_id, effect_id)
);

create table inheritances (
    execution_id label not null references executions,
    subject_id label not null,
    turn bigint not null check (turn < 0),
    abandoned boolean not null,
    primary key (execution_id, subject_id)
);

create table commands (
    tenant label not null,
    id label not null,
    execution_id label not null references executions,
    kind label not null,
    digest label not null,
    principal text not null,
    source text not null,
    accepted_seq bigint not null,
    accepted_at float8 not null,
    state label not null check (state in ('accepted', 'applied', 'rejected')),
    code label,
    target label,
    primary key (tenant, id),
    constraint a_rejection_has_a_code check (state != 'rejected' or code is not null)
);
create index commands_by_execution on commands (execution_id, state, accepted_seq);
create index commands_pending on commands (accepted_at) where state = 'accepted';

create table budgets (
    id label primary key references executions,
    tokens bigint check (tokens >= 0),
    cost float8 check (cost >= 0),
    effects bigint check (effects >= 0),
    active_seconds float8 check (active_seconds >= 0),
    waiting_seconds float8 check (waiting_seconds >= 0)
);

create table owed_replies (
    execution_id label primary key references executions,
    asker label not null,
    fingerprint label not null
);
create index owed_replies_by_asker on owed_replies (asker);

create table revisions (
    program text primary key,
    module text not null,
    revision label references documents
);

create table grants (
    id label primary key,
    tenant label not null,
    conversation_id label not null references conversations,
    execution_id label not null references executions,
    wait_id label not null,
    scope text not null check (scope = 'execution' or scope = 'conversation'),
    name label not null,
    promise text not null,
    rules text not null,
    consent_seq bigint not null,
    granted_by text not null,
    granted_at float8 not null,
    expires_at float8,
    revoked_by text,
    revoked_at float8,
    constraint a_revocation_has_an_author check ((revoked_by is null) = (revoked_at is null))
);
create index grants_by_conversation on grants (conversation_id, name);
create index grants_by_execution on grants (execution_id);

create table taints (
    conversation_id label primary key references conversations,
    effect_id label,
    name label not null,
    at float8 not null
);

create table processes (
    id label primary key,
    execution_id label not null references executions,
    conversation_id label not null,
    effect_id label not null,
    kind label not null check (kind in ('foreground', 'background', 'update')),
    host label not null,
    sandbox label not null check (sandbox in ('bubblewrap', 'none')),
    network boolean not null,
    command_seq bigint not null,
    started_at float8 not null,
    state label not null check (state in ('running', 'exited')),
    stopping label check (stopping in ('stopped', 'cancelled')),
    reason label check (reason in ('finished', 'timeout', 'stopped', 'cancelled', 'lost')),
    exit_code bigint,
    ended_at float8,
    constraint an_exit_has_a_reason check ((state = 'exited') = (reason is not null))
);
create index processes_by_execution on processes (execution_id, effect_id);
create index processes_by_conversation on processes (conversation_id, started_at, id);
create index processes_by_age on processes (started_at, id);
create index processes_running on processes (conversation_id) where state = 'running';

create table updates (
    id label primary key references processes,
    contracts text not null,
    window_seconds float8 not null,
    reported boolean not null
);

create table principals (
    tenant label not null,
    name label not null,
    created_at float8 not null,
    permissions text not null,
    entitlements text not null,
    all_conversations boolean not null,
    disabled boolean not null,
    version integer not null,
    subject label,
    primary key (tenant, name)
);
create index principals_by_subject on principals (subject) where subject is not null;

create table tokens (
    id label primary key,
    tenant label not null,
    principal text not null,
    digest label not null unique,
    label text,
    created_at float8 not null,
    created_by text not null,
    expires_at float8,
    revoked_at float8,
    kind label not null check (kind in ('api', 'link', 'console')),
    of_owner boolean not null
);

create table shares (
    conversation_id label not null references conversations on delete cascade,
    principal text not null,
    primary key (conversation_id, principal)
);

create table governance_log (
    tenant label not null,
    seq bigint not null check (seq > 0),
    at float8 not null,
    type text not null,
    principal text not null,
    source text not null,
    subject text,
    data text not null,
    mac bytea not null,
    primary key (tenant, seq)
);

-- The records of the next tables are in core/plugins.py.
create table publishers (
    tenant label not null,
    public_key label not null,
    name label not null,
    trusted_by text not null,
    trusted_at float8 not null,
    primary key (tenant, public_key),
    unique (tenant, name)
);

create table plugins (
    tenant label not null,
    name label not null,
    version text not null,
    public_key label not null,
    digest text not null,
    enabled boolean not null,
    installed_by text not null,
    installed_at float8 not null,
    primary key (tenant, name)
);

create table plugin_archives (
    tenant label not null,
    name label not null,
    body bytea not null,
    primary key (tenant, name),
    foreign key (tenant, name) references plugins
);

create table routes (
    tenant label not null,
    name label not null,
    server text not null,
    terms text not null,
    primary key (tenant, name)
);

create table pins (
    tenant label not null,
    route label not null,
    account label not null,
    tool label not null,
    digest label,
    seen_digest label not null,
    offered boolean not null,
    pinned_at float8,
    accepted_by label,
    changed_at float8,
    definition text,
    change text,
    primary key (tenant, route, account, tool),
    foreign key (tenant, route) references routes,
    constraint a_pin_has_its_text check ((digest is null) = (definition is null)),
    constraint a_change_has_its_text check ((change is null) = (digest is not null and digest = seen_digest))
);

create table ledger (
    at float8 not null,
    execution_id label not null,
    seq bigint not null,
    attempt_id label,
    tenant label not null,
    principal label not null,
    conversation_id label not null,
    root_id label not null,
    program label not null,
    model label,
    input_tokens bigint not null,
    output_tokens bigint not null,
    cost float8 not null,
    route label,
    tool label,
    primary key (at, execution_id, seq)
);
create index ledger_by_root on ledger (root_id);

create table observations (
    id label primary key,
    at float8 not null,
    tenant label not null,
    conversation_id label not null,
    execution_id label not null,
    seq bigint not null,
    program label not null,
    effect_id label,
    name label,
    reason label not null,
    error label,
    origin label not null check (origin in ('model', 'provider', 'tool', 'policy', 'runtime')),
    pattern label not null,
    cause_id label
);
create index observations_by_age on observations (at);
create index observations_by_execution on observations (execution_id, seq);

create function refuse_changed_observation() returns trigger language plpgsql as $$
begin
    raise check_violation using message = 'an observation is never changed';
end $$;
create trigger an_observation_is_final before update on observations
for each row execute function refuse_changed_observation();

create table rulings (
    id label primary key,
    tenant label not null,
    kind label not null check (kind in ('classification', 'acceptance')),
    subject label not null,
    observation_id label not null,
    origin label check (origin in ('model', 'provider', 'tool', 'policy', 'runtime')),
    note text,
    principal label not null,
    at float8 not null,
    ends_at float8,
    withdrawn_by label,
    constraint a_classification_has_an_origin check ((kind = 'classification') = (origin is not null))
);
create index rulings_by_subject on rulings (subject, kind);

create table erasures (
    conversation_id label primary key references conversations,
    principal text not null,
    at float8 not null
);

create table tombstones (
    id label primary key,
    tenant label not null,
    run_id label not null,
    conversation_id label not null,
    program label not null,
    status label not null,
    head_seq bigint not null,
    head_mac bytea not null,
    pruned_at float8 not null,
    mac label not null
);

create table spent_ids (
    tenant label not null,
    id label not null,
    execution_id label not null references tombstones,
    primary key (tenant, id)
);

create table leftovers (
    id label primary key references tombstones,
    seq bigint not null
);

-- Without these, each deleted row would cost a scan for rows that refer to it. Few rows are in them.
create index executions_by_origin on executions (origin_id) where origin_id is not null;
create index twins_by_effect on twins (effect_id);
create index doubts_by_worker on doubts (worker_id);

-- ANALYZE would keep samples of content in pg_statistic, where erasing does not reach.
alter table contents alter body set statistics 0;

-- The records of the next tables are in core/triggers.py.

create table triggers (
    tenant label not null,
    name label not null,
    kind label not null check (kind in ('schedule', 'webhook', 'lark')),
    program text not null,
    terms text not null,
    paused label check (paused in ('requested', 'restored')),
    next_at float8,
    fired bigint not null,
    skipped bigint not null,
    last_at float8,
    last_execution_id label,
    problem text,
    requested_at float8,
    primary key (tenant, name)
);

create table channels (
    tenant label not null,
    name label not null,
    service label not null check (service in ('webhook', 'slack', 'lark')),
    kinds text not null,
    primary key (tenant, name)
);

create table notices (
    subject_id label not null,
    channel label not null,
    tenant label not null,
    execution_id label not null references executions,
    kind label not null check (kind in ('wait', 'reply', 'status')),
    address text,
    created_at float8 not null,
    due_at float8 not null,
    state label not null check (state in ('pending', 'sent', 'dropped')),
    tries bigint not null,
    link_until float8,
    problem text,
    primary key (subject_id, channel)
);
create index notices_pending on notices (tenant, channel, created_at) where state = 'pending';
create index notices_by_execution on notices (execution_id);

-- Its record is in core/tenants.py.
create table tenants (
    name label primary key,
    created_at float8 not null,
    disabled boolean not null,
    max_running bigint check (max_running > 0),
    max_unfinished bigint check (max_unfinished > 0),
    policy text,
    version bigint not null
);
