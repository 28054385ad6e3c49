-- The columns of each table are the fields of its record in core/records.py, in order.
--
-- SQLite builds a temporary table for a list of three or more after IN, at every write. So the rules of the tables
-- that each execution writes are spelt out with OR.

create table store (
    id integer primary key check (id = 1),
    key_check text not null
) strict;

create table conversations (
    id text primary key,
    tenant text not null,
    principal text not null,
    created_at real not null
) strict, without rowid;

create table leases (
    id text primary key,
    pid integer not null,
    expires_at real not null,
    ended_at real
) strict, without rowid;
create index leases_held on leases (id) where ended_at is null;

create table documents (
    id text primary key,
    body blob not null
) strict;

create table executions (
    id text primary key,
    tenant text not null,
    principal text not null,
    source text not null,
    conversation_id text not null references conversations,
    run_id text not null,
    root_id text not null references executions,
    program text not null,
    module text not null,
    kind text not null check (kind = 'workflow' or kind = 'agent' or kind = 'call'),
    input_digest text not null,
    key_seed text not null,
    created_at real not null,
    updated_at real not null,
    status_at real not null,
    start_key text,
    parent_id text references executions,
    depth integer not null,
    origin_id text references executions,
    follows_id text references executions,
    message_id text,
    reply_id text,
    queue text not null,
    priority integer not null,
    revision text,
    variant text,
    code text check (code = 'keep' or code = 'latest'),
    status text not null check (
        status = 'queued' or status = 'running' or status = 'recovering' or status = 'waiting' or status = 'paused'
        or status = 'cancelling' or status = 'completed' or status = 'failed' or status = 'cancelled'
    ),
    reason text,
    detail_seq integer,
    version integer not null,
    pending text check (pending = 'pause' or pending = 'step' or pending = 'stepped' or pending = 'cancel'),
    resume_seq integer,
    wake_at real,
    cause text not null check (
        cause = 'initial' or cause = 'continue' or cause = 'answer' or cause = 'timer' or cause = 'recovery'
    ),
    cause_id text,
    generation integer not null,
    attempt_id text,
    worker_id text references leases,
    attempt_seq integer not null,
    head_seq integer not null,
    head_mac blob not null,
    checkpoint integer not null,
    recoveries integer not null,
    budgeted integer not null,
    used_effects integer not null,
    used_tokens integer not null,
    used_cost real not null,
    used_active_seconds real not null,
    used_waiting_seconds real not null,
    provider text,
    handed_for real,
    handed_until real,
    constraint an_attempt_has_a_worker check ((attempt_id is null) = (worker_id is null)),
    constraint running_has_an_owner check (status not in ('running', 'cancelling') or attempt_id is not null),
    constraint a_stop_has_a_reason check (status not in ('waiting', 'paused', 'failed') or reason is not null),
    constraint an_end_has_an_outcome check (status not in ('completed', 'failed') or detail_seq is not null),
    constraint only_paused_resumes check (resume_seq is null or status = 'paused'),
    constraint cancelling_is_pending check ((status = 'cancelling') = (pending is 'cancel')),
    constraint references_are_in_the_past check (checkpoint <= head_seq and attempt_seq <= head_seq),
    constraint a_child_is_deeper check ((parent_id is null) = (depth = 0))
) strict;
create unique index executions_by_key on executions (tenant, start_key) where start_key is not null;
create index executions_by_age on executions (created_at);
create index executions_by_conversation on executions (conversation_id);
create index executions_by_change on executions (status_at, id);
create index executions_unfinished on executions (conversation_id, created_at, id, status, reason, parent_id)
where status not in ('completed', 'failed', 'cancelled');
create index executions_by_root on executions (root_id);
create index executions_by_run on executions (run_id) where origin_id is not null;
create index executions_by_parent on executions (parent_id) where parent_id is not null;
create index executions_by_turn on executions (follows_id) where follows_id is not null;
create index executions_first_turns on executions (conversation_id) where message_id is not null and follows_id is null;
create index executions_by_worker on executions (worker_id) where worker_id is not null;
create index executions_by_wake on executions (wake_at) where wake_at is not null;
create index executions_by_lane on executions (tenant, queue, priority, wake_at) where wake_at is not null;
create index executions_handed on executions (handed_until) where handed_until is not null;
create index executions_to_resume on executions (id) where resume_seq is not null;

create trigger an_end_is_final before update of status on executions
when (old.status = 'completed' or old.status = 'failed' or old.status = 'cancelled') and new.status != old.status
begin
    select raise(abort, 'a terminal status is final');
end;

create table events (
    execution_id text not null,
    seq integer not null check (seq > 0),
    at real not null,
    type text not null,
    attempt_id text,
    source text not null,
    subject_id text,
    data text not null,
    mac blob not null,
    primary key (execution_id, seq)
) strict, without rowid;

create table contents (
    execution_id text not null,
    seq integer not null,
    body blob not null,
    primary key (execution_id, seq),
    foreign key (execution_id, seq) references events
) strict;

-- Its record is `StoredFile` in core/attachments.py.
create table attachments (
    conversation_id text not null references conversations,
    id text not null,
    name text not null,
    body blob not null,
    primary key (conversation_id, id)
) strict;

create table effects (
    execution_id text not null,
    position text not null,
    id text not null unique,
    name text not null,
    kind text not null,
    operation text not null check (operation = 'query' or operation = 'mutation'),
    contract_id text not null,
    fingerprint text not null,
    revision text,
    state text not null check (
        state = 'dispatched' or state = 'succeeded' or state = 'planned'
        or state = 'failed' or state = 'not_started' or state = 'unknown'
    ),
    reason text,
    planned_seq integer not null check (planned_seq > 0),
    report_seq integer,
    outcome_seq integer,
    dispatches integer not null,
    failures integer not null,
    doubtful integer not null,
    abandoned integer not null,
    unheard integer not null,
    first_dispatched_at real,
    retry_at real,
    updated_at real not null,
    verdict text,
    rule text,
    edit_seq integer,
    asked_fingerprint text,
    primary key (execution_id, position),
    constraint sent_is_started check (dispatches = 0 or (state != 'planned' and state != 'not_started')),
    constraint doubt_needs_a_dispatch check (dispatches > 0 or (state != 'dispatched' and state != 'unknown')),
    constraint only_writes_are_unknown check (state != 'unknown' or (operation = 'mutation' and doubtful)),
    constraint doubt_is_not_failure check (state != 'failed' or not doubtful),
    constraint success_has_a_result check (
        state != 'succeeded' or (outcome_seq is not null and report_seq is not null)
    ),
    constraint an_outcome_is_not_sent_again check (state != 'dispatched' or outcome_seq is null)
) strict, without rowid;
create index effects_holding_repeats on effects (fingerprint)
where operation = 'mutation' and (state = 'unknown' or reason = 'reported' or unheard);
-- Without queries in flight, so that a query's commits write one page less.
create index effects_unsettled on effects (execution_id)
where (outcome_seq is null or state = 'unknown') and (state != 'dispatched' or operation = 'mutation');

create table doubts (
    effect_id text not null references effects (id),
    dispatch integer not null check (dispatch > 0),
    worker_id text not null references leases,
    ended_at real,
    late_result_seq integer,
    primary key (effect_id, dispatch)
) strict, without rowid;
create index doubts_running on doubts (worker_id) where ended_at is null;

create table passages (
    effect_id text not null references effects (id),
    dispatch integer not null check (dispatch > 0),
    gateway_id text not null references leases,
    ended_at real,
    late_result_seq integer,
    primary key (effect_id, dispatch)
) strict, without rowid;
create index passages_by_gateway on passages (gateway_id);
create index passages_open on passages (gateway_id) where ended_at is null;

create table waits (
    id text primary key,
    execution_id text not null references executions,
    position text not null,
    kind text not null check (kind in (
        'approval', 'question', 'reconciliation', 'budget', 'takeover', 'timer', 'child', 'signal', 'steer', 'process'
    )),
    digest text not null,
    opened_seq integer not null,
    opened_at real not null,
    effect_id text references effects (id),
    target text,
    reason text,
    attempt_id text,
    due_at real,
    automatic integer not null,
    state text not null check (state in ('open', 'answered', 'rejected', 'expired', 'closed')),
    report_seq integer,
    settled_seq integer,
    settled_at real,
    settled_by text,
    command_id text,
    constraint settled_once check ((state = 'open') = (settled_seq is null)),
    constraint about_an_effect check (
        kind not in ('approval', 'reconciliation', 'takeover') or effect_id is not null
    )
) strict;
create index waits_by_execution on waits (execution_id, opened_seq);
create unique index waits_open_at_position on waits (execution_id, position) where state = 'open';
create index waits_open_by_age on waits (opened_at)
where state = 'open' and kind in ('approval', 'question', 'reconciliation', 'budget', 'takeover');
create index waits_open_by_target on waits (target) where state = 'open' and target is not null;
create index waits_by_effect on waits (effect_id) where effect_id is not null;

create trigger an_answer_is_final before update of state on waits
when old.state != 'open'
begin
    select raise(abort, 'a wait is settled once');
end;

create table twins (
    holder_id text not null,
    effect_id text not null references effects (id),
    primary key (holder_id, effect_id)
) strict, without rowid;

create table inheritances (
    execution_id text not null references executions,
    subject_id text not null,
    turn integer not null check (turn < 0),
    abandoned integer not null,
    primary key (execution_id, subject_id)
) strict, without rowid;

create table commands (
    tenant text not null,
    id text not null,
    execution_id text not null references executions,
    kind text not null,
    digest text not null,
    principal text not null,
    source text not null,
    accepted_seq integer not null,
    accepted_at real not null,
    state text not null check (state in ('accepted', 'applied', 'rejected')),
    code text,
    target text,
    primary key (tenant, id),
    constraint a_rejection_has_a_code check (state != 'rejected' or code is not null)
) strict;
create index commands_by_execution on commands (execution_id, state, accepted_seq);
create index commands_pending on commands (accepted_at) where state = 'accepted';

create table budgets (
    id text primary key references executions,
    tokens integer check (tokens >= 0),
    cost real check (cost >= 0),
    effects integer check (effects >= 0),
    active_seconds real check (active_seconds >= 0),
    waiting_seconds real check (waiting_seconds >= 0)
) strict, without rowid;

-- Its record is `OwedReply` in proxy/joining.py.
create table owed_replies (
    execution_id text primary key references executions,
    asker text not null,
    fingerprint text not null
) strict, without rowid;
create index owed_replies_by_asker on owed_replies (asker);

-- Its record is `Latest` in core/revisions.py.
create table revisions (
    program text primary key,
    module text not null,
    revision text references documents
) strict, without rowid;

-- The records of the next tables are in core/approvals.py.

create table grants (
    id text primary key,
    tenant text not null,
    conversation_id text not null references conversations,
    execution_id text not null references executions,
    wait_id text not null,
    scope text not null check (scope = 'execution' or scope = 'conversation'),
    name text not null,
    promise text not null,
    rules text not null,
    consent_seq integer not null,
    granted_by text not null,
    granted_at real not null,
    expires_at real,
    revoked_by text,
    revoked_at real,
    constraint a_revocation_has_an_author check ((revoked_by is null) = (revoked_at is null))
) strict, without rowid;
create index grants_by_conversation on grants (conversation_id, name);
create index grants_by_execution on grants (execution_id);

create table taints (
    conversation_id text primary key references conversations,
    effect_id text,
    name text not null,
    at real not null
) strict, without rowid;

-- The records of the next tables are in core/processes.py.

create table processes (
    id text primary key,
    execution_id text not null references executions,
    conversation_id text not null,
    effect_id text not null,
    kind text not null check (kind in ('foreground', 'background', 'update')),
    host text not null,
    sandbox text not null check (sandbox in ('bubblewrap', 'none')),
    network integer not null,
    command_seq integer not null,
    started_at real not null,
    state text not null check (state in ('running', 'exited')),
    stopping text check (stopping in ('stopped', 'cancelled')),
    reason text check (reason in ('finished', 'timeout', 'stopped', 'cancelled', 'lost')),
    exit_code integer,
    ended_at real,
    constraint an_exit_has_a_reason check ((state = 'exited') = (reason is not null))
) strict, without rowid;
create index processes_by_execution on processes (execution_id, effect_id);
create index processes_by_conversation on processes (conversation_id, started_at, id);
create index processes_by_age on processes (started_at, id);
create index processes_running on processes (conversation_id) where state = 'running';

create table updates (
    id text primary key references processes,
    contracts text not null,
    window_seconds real not null,
    reported integer not null
) strict, without rowid;

-- The records of the next tables are in core/identity.py.

create table principals (
    tenant text not null,
    name text not null,
    created_at real not null,
    permissions text not null,
    entitlements text not null,
    all_conversations integer not null,
    disabled integer not null,
    version integer not null,
    subject text,
    primary key (tenant, name)
) strict, without rowid;
create index principals_by_subject on principals (subject) where subject is not null;

create table tokens (
    id text primary key,
    tenant text not null,
    principal text not null,
    digest text not null unique,
    label text,
    created_at real not null,
    created_by text not null,
    expires_at real,
    revoked_at real,
    kind text not null check (kind in ('api', 'link', 'console')),
    of_owner integer not null
) strict, without rowid;

create table shares (
    conversation_id text not null references conversations on delete cascade,
    principal text not null,
    primary key (conversation_id, principal)
) strict, without rowid;

create table governance_log (
    tenant text not null,
    seq integer not null check (seq > 0),
    at real not null,
    type text not null,
    principal text not null,
    source text not null,
    subject text,
    data text not null,
    mac blob not null,
    primary key (tenant, seq)
) strict, without rowid;

-- The records of the next tables are in core/plugins.py.
create table publishers (
    tenant text not null,
    public_key text not null,
    name text not null,
    trusted_by text not null,
    trusted_at real not null,
    primary key (tenant, public_key),
    unique (tenant, name)
) strict, without rowid;

create table plugins (
    tenant text not null,
    name text not null,
    version text not null,
    public_key text not null,
    digest text not null,
    enabled integer not null,
    installed_by text not null,
    installed_at real not null,
    primary key (tenant, name)
) strict, without rowid;

create table plugin_archives (
    tenant text not null,
    name text not null,
    body blob not null,
    primary key (tenant, name),
    foreign key (tenant, name) references plugins
) strict;

-- The records of the next tables are in core/pins.py.

create table routes (
    tenant text not null,
    name text not null,
    server text not null,
    terms text not null,
    primary key (tenant, name)
) strict;

create table pins (
    tenant text not null,
    route text not null,
    account text not null,
    tool text not null,
    digest text,
    seen_digest text not null,
    offered integer not null,
    pinned_at real,
    accepted_by text,
    changed_at real,
    definition text,
    change text,
    primary key (tenant, route, account, tool),
    foreign key (tenant, route) references routes,
    constraint a_pin_has_its_text check ((digest is null) = (definition is null)),
    constraint a_change_has_its_text check ((change is null) = (digest is not null and digest = seen_digest))
) strict;

-- The records of the next tables are in core/evidence.py. They hold no content and refer to no execution's row, so
-- that totals outlast erasure and pruning.

create table ledger (
    at real not null,
    execution_id text not null,
    seq integer not null,
    attempt_id text,
    tenant text not null,
    principal text not null,
    conversation_id text not null,
    root_id text not null,
    program text not null,
    model text,
    input_tokens integer not null,
    output_tokens integer not null,
    cost real not null,
    route text,
    tool text,
    primary key (at, execution_id, seq)
) strict, without rowid;
create index ledger_by_root on ledger (root_id);

create table observations (
    id text primary key,
    at real not null,
    tenant text not null,
    conversation_id text not null,
    execution_id text not null,
    seq integer not null,
    program text not null,
    effect_id text,
    name text,
    reason text not null,
    error text,
    origin text not null check (origin in ('model', 'provider', 'tool', 'policy', 'runtime')),
    pattern text not null,
    cause_id text
) strict;
create index observations_by_age on observations (at);
create index observations_by_execution on observations (execution_id, seq);

create trigger an_observation_is_final before update on observations
begin
    select raise(abort, 'an observation is never changed');
end;

create table rulings (
    id text primary key,
    tenant text not null,
    kind text not null check (kind in ('classification', 'acceptance')),
    subject text not null,
    observation_id text not null,
    origin text check (origin in ('model', 'provider', 'tool', 'policy', 'runtime')),
    note text,
    principal text not null,
    at real not null,
    ends_at real,
    withdrawn_by text,
    constraint a_classification_has_an_origin check ((kind = 'classification') = (origin is not null))
) strict;
create index rulings_by_subject on rulings (subject, kind);

-- The records of the next tables are in core/retention.py.

create table erasures (
    conversation_id text primary key references conversations,
    principal text not null,
    at real not null
) strict, without rowid;

create table tombstones (
    id text primary key,
    tenant text not null,
    run_id text not null,
    conversation_id text not null,
    program text not null,
    status text not null,
    head_seq integer not null,
    head_mac blob not null,
    pruned_at real not null,
    mac text not null
) strict, without rowid;

create table spent_ids (
    tenant text not null,
    id text not null,
    execution_id text not null references tombstones,
    primary key (tenant, id)
) strict, without rowid;

create table leftovers (
    id text primary key references tombstones,
    seq integer not null
) strict, without rowid;

-- Without these, each deleted row would cost a scan for rows that refer to it. Few rows are in them.
create index executions_by_origin on executions (origin_id) where origin_id is not null;
create index twins_by_effect on twins (effect_id);
create index doubts_by_worker on doubts (worker_id);

-- The records of the next tables are in core/triggers.py.

create table triggers (
    tenant text not null,
    name text not null,
    kind text not null check (kind in ('schedule', 'webhook', 'lark')),
    program text not null,
    terms text not null,
    paused text check (paused in ('requested', 'restored')),
    next_at real,
    fired integer not null,
    skipped integer not null,
    last_at real,
    last_execution_id text,
    problem text,
    requested_at real,
    primary key (tenant, name)
) strict, without rowid;

create table channels (
    tenant text not null,
    name text not null,
    service text not null check (service in ('webhook', 'slack', 'lark')),
    kinds text not null,
    primary key (tenant, name)
) strict, without rowid;

create table notices (
    subject_id text not null,
    channel text not null,
    tenant text not null,
    execution_id text not null references executions,
    kind text not null check (kind in ('wait', 'reply', 'status')),
    address text,
    created_at real not null,
    due_at real not null,
    state text not null check (state in ('pending', 'sent', 'dropped')),
    tries integer not null,
    link_until real,
    problem text,
    primary key (subject_id, channel)
) strict, without rowid;
create index notices_pending on notices (tenant, channel, created_at) where state = 'pending';
create index notices_by_execution on notices (execution_id);

-- Its record is in core/tenants.py.
create table tenants (
    name text primary key,
    created_at real not null,
    disabled integer not null,
    max_running integer check (max_running > 0),
    max_unfinished integer check (max_unfinished > 0),
    policy text,
    version integer not null
) strict, without rowid;
