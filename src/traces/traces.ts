import { context, type Span, trace } from '@opentelemetry/api';
import { toolDefinitions } from '../agent/calls/runners.ts';
import { updateTurn } from '../agent/outputs.ts';
import type { OpenWork } from '../agent/restart/recover.ts';
import type { SessionState } from '../agent/state.ts';
import type { Journal } from '../db/journal.ts';
import type { SettingsRow, TurnRow } from '../db/schema.ts';
import type { Effect, EffectContext, EffectTracer, Report } from '../effects/effect.ts';
import type { EventData } from '../protocol/events.ts';
import type { SpanRef } from '../protocol/trace-context.ts';
import type { Turn } from '../protocol/turns.ts';
import { RecentMap } from '../recent-map.ts';
import { asCode, markFailed, ofModel, ofSteer, ofTurn, ofTurnEnd, operation, type SettledSteer } from './attributes.ts';
import { ModelSpan } from './model-span.ts';
import { refOf, spanContextOf, takeIds, under } from './span-refs.ts';

/** Work that ends on another node is never forgotten here, so the oldest gives way. */
const MAX_OPEN = 50_000;

interface OpenTurn {
  span: Span;
  /** The steers that the span has an event for, apart from retracted ones, which no load brings back. */
  steers: Set<string>;
}

type CallIds = { turn_id: string; call_id: string; name: string };

const callKey = (sessionId: string, callId: string) => `${sessionId} ${callId}`;

/**
 * Makes spans of what sessions do, through whichever tracer the process has. With none, no span records, so none is kept.
 * Spans are kept here and not in their sessions, which leave memory while they wait. A span ends only once its end is
 * committed, since a turn whose commit fails may go on.
 */
export class Traces implements EffectTracer {
  readonly #tracer = trace.getTracer('midturn');
  readonly #turns = new RecentMap<string, OpenTurn>(MAX_OPEN);
  readonly #calls = new RecentMap<string, Span>(MAX_OPEN);
  /** The spans that sent the pending steers. */
  readonly #senders = new RecentMap<string, SpanRef>(MAX_OPEN);

  /** Starts the spans of an input's new turns, before its outputs go to the journal. `caller` sent the input. */
  startTurns(session: SessionState, caller: SpanRef | undefined): void {
    const { changes, events } = session.outputs;
    for (const output of events) {
      if (!caller || output.type !== 'stored' || !('steer' in output.data)) continue;
      const { type, steer } = output.data;
      if (type === 'steer.pending' || steer.via === 'answer') this.#senders.set(steer.id, caller);
    }
    for (const change of changes)
      if (change.type === 'turn' && change.row.status === 'queued' && !change.row.input?.trace)
        this.#startTurn(session, change.row, caller);
  }

  /** Reads an input's events, once the journal has them. */
  observe(session: SessionState, journal: Journal): void {
    if (this.#turns.size + this.#calls.size + this.#senders.size === 0) return;
    for (const output of session.outputs.events)
      if (output.type === 'stored') this.#takeEvent(session, journal, output.turn_id ?? '', output.data);
  }

  /** Starts again the spans of a session's open work that another process began. `settings` are a child's, for its own work. */
  resume(session: SessionState, work: OpenWork, settings = session.settings): void {
    for (const row of work.turns) if (!this.#turns.has(row.id)) this.#resumeTurn(settings, row);
    for (const steer of work.steers) if (steer.settled_at) this.#addSteer(steer);
    for (const { rows, work: own } of work.children) {
      const [{ parent, created_at }, ids] = [rows.settings, own.turns[0]?.input?.trace?.parent];
      const span = parent && this.#callSpan(session, settings.id, { ...parent, name: 'task' }, new Date(created_at));
      if (span && ids) takeIds(span, ids);
      this.resume(session, own, rows.settings);
    }
    for (const call of work.calls) {
      const askedAt = work.messages.get(call.reply)?.created_at;
      if (askedAt && call.state !== 'planned' && !call.outcome)
        this.#callSpan(session, settings.id, call, new Date(askedAt));
    }
  }

  around(effect: Effect, given: EffectContext, perform: (given: EffectContext) => Promise<Report>): Promise<Report> {
    const within = (span: Span, own: EffectContext) =>
      context.with(trace.setSpan(context.active(), span), perform, undefined, own);
    const call = effect.type === 'run_tool' && this.#calls.get(callKey(effect.facts.session_id, effect.facts.call_id));
    if (call) return within(call, given);
    const turn = effect.type === 'ask_model' && this.#turns.get(effect.ids.turn_id);
    if (!turn) return perform(given);

    const model = new ModelSpan(this.#tracer, turn.span, effect);
    given.signal.addEventListener('abort', model.end);
    const report = (report: Report) => {
      if (report.type === 'model_event') model.take(report.event);
      given.report(report);
    };
    return within(model.span, { ...given, report }).finally(model.end);
  }

  /** The span begins while the turn is queued. Its ids go into the turn's row, for whichever process ends the turn. */
  #startTurn(session: SessionState, row: TurnRow, caller: SpanRef | undefined): void {
    const parent = this.#parentOf(session, row, caller);
    if (this.#turns.has(row.id) || (session.settings.parent && !parent)) return;
    const span = this.#turnSpan(session.settings, row, parent);
    if (!span.isRecording()) return;
    this.#turns.set(row.id, { span, steers: new Set() });
    const turn = [session.turn, ...session.queue].find((each) => each?.row.id === row.id);
    if (turn?.row.input)
      updateTurn(session, turn, { input: { ...turn.row.input, trace: { span: refOf(span), parent } } });
  }

  /** A child's turn belongs to its call of `task`, and a promoted turn to whoever sent its first steer. */
  #parentOf({ settings: { parent }, outputs }: SessionState, { id }: TurnRow, caller: SpanRef | undefined) {
    const call = parent && this.#calls.get(callKey(parent.session_id, parent.call_id));
    if (parent) return call ? refOf(call) : undefined;
    for (const change of outputs.changes)
      if (change.type === 'steer' && change.row.promoted_turn_id === id && change.row.turn_id)
        return this.#senders.get(change.row.id);
    return caller;
  }

  #resumeTurn(settings: SettingsRow, row: TurnRow): void {
    const stored = row.input?.trace;
    if (!stored) return;
    let span = this.#turnSpan(settings, row, stored.parent);
    // A span with no parent is sampled anew, and may be left out. Under its former self, it at least stays in its trace.
    if (span.isRecording()) takeIds(span, stored.span);
    else span = this.#turnSpan(settings, row, stored.span);
    if (span.isRecording()) this.#turns.set(row.id, { span, steers: new Set() });
  }

  #turnSpan(settings: SettingsRow, row: TurnRow, parent: SpanRef | undefined): Span {
    const options = { attributes: ofTurn(settings, row), startTime: new Date(row.created_at) };
    return this.#tracer.startSpan('invoke_agent', options, under(parent));
  }

  #takeEvent(session: SessionState, journal: Journal, turn_id: string, event: EventData): void {
    const [{ id }, time] = [session.settings, new Date()];
    const endCall = (call: CallIds, outcome: string) => {
      this.#callSpan(session, id, call, time);
      journal.afterCommit(() => this.#endCall(callKey(id, call.call_id), outcome, time));
    };
    // A root repeats some events of its children's calls.
    if ('child_id' in event && event.child_id) return;
    switch (event.type) {
      case 'turn.started':
        this.#turns.get(turn_id)?.span.setAttributes(ofModel(session.settings)).addEvent(event.type, time);
        break;
      case 'turn.paused':
      case 'turn.resumed':
      case 'turn.recovered':
        this.#turns.get(turn_id)?.span.addEvent(event.type, time);
        break;
      case 'turn.ended':
        journal.afterCommit(() => this.#endTurn(event.turn, time));
        break;
      case 'tool.started':
      case 'tool.waiting':
      case 'tool.approved':
        this.#callSpan(session, id, { ...event, turn_id }, time)?.addEvent(event.type, time);
        break;
      case 'tool.finished':
        if (event.outcome !== 'background') endCall({ ...event, turn_id }, event.outcome);
        break;
      case 'job.started':
        this.#callSpan(session, id, event.job, time)?.addEvent(event.type, time);
        break;
      case 'job.ended':
        endCall(event.job, event.job.status);
        break;
      default:
        if ('steer' in event && event.steer.settled_at) journal.afterCommit(() => this.#addSteer(event.steer));
    }
  }

  #endTurn(turn: Turn, time: Date): void {
    const span = this.#turns.get(turn.id)?.span;
    if (!span) return;
    this.#turns.delete(turn.id);
    if (turn.error) markFailed(span, turn.error.code);
    span.setAttributes(ofTurnEnd(turn)).end(time);
  }

  /** A steer has one event, at the time that it came, which says what became of it. */
  #addSteer(steer: SettledSteer): void {
    const [turn, sender] = [
      this.#turns.get(steer.turn_id ?? steer.promoted_turn_id ?? ''),
      this.#senders.get(steer.id),
    ];
    this.#senders.delete(steer.id);
    if (!turn || turn.steers.has(steer.id)) return;
    if (steer.status !== 'retracted') turn.steers.add(steer.id);
    turn.span.addEvent('steer', ofSteer(steer), new Date(steer.created_at));
    if (sender) turn.span.addLink({ context: spanContextOf(sender), attributes: { 'midturn.steer.id': steer.id } });
  }

  /** Returns a call's span, which it starts if need be, or undefined if the call's turn is not traced. */
  #callSpan(session: SessionState, sessionId: string, call: CallIds, startTime: Date): Span | undefined {
    const key = callKey(sessionId, call.call_id);
    const turn = this.#turns.get(call.turn_id);
    if (!turn || this.#calls.has(key)) return this.#calls.get(key);
    // The name of a tool that does not exist is the model's own words.
    const name = toolDefinitions(session).some(({ name }) => name === call.name) ? call.name : '_OTHER';
    const named = { 'gen_ai.tool.name': name, 'gen_ai.tool.call.id': asCode(call.call_id) };
    const options = { attributes: { ...operation('execute_tool', sessionId), ...named }, startTime };
    const span = this.#tracer.startSpan(`execute_tool ${name}`, options, under(refOf(turn.span)));
    this.#calls.set(key, span);
    return span;
  }

  #endCall(key: string, outcome: string, time: Date): void {
    const span = this.#calls.get(key);
    if (!span) return;
    this.#calls.delete(key);
    if (outcome === 'error') markFailed(span, 'tool_error');
    span.setAttribute('midturn.outcome', outcome).end(time);
  }
}
