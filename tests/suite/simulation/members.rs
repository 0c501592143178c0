//! The simulated members: who they are, and how they answer.

use std::time::Duration;

use fastrand::Rng;
use postroom_core::delivery::outcome::Fault;
use postroom_core::posta::SIGNATURE_HEADER;
use postroom_core::posta::actor::ActorDocument;
use postroom_core::posta::envelope::Envelope;
use postroom_core::posta::payload::Payload;
use postroom_core::posta::refusal::{Code, Refusal};
use postroom_core::time::Timestamp;
use postroom_core::url::{ParticipantUrl, UrlPolicy};
use postroom_outbound::posta::POST_TIMEOUT;
use postroom_outbound::{Request, Response};
use postroom_stack::participant::Participant;

use super::model::AnswerKind;
use crate::harness::{response, url};

const PEOPLE: [&str; 6] = [
    "a.example.net",
    "b.example.net",
    "shared.example.org/c",
    "shared.example.org/d",
    "e.shared.example.org",
    // Takes no part until the end.
    "last.example.com",
];

pub struct SimulatedMembers {
    pub people: Vec<Participant>,
    /// For each person, how many of ten answers are permanent failures, and how many transient ones.
    failure_rates: Vec<(u8, u8)>,
    /// For each person, how many of ten answers are slow.
    slow_rates: Vec<u8>,
    room: ActorDocument,
    pub room_is_down: bool,
}

/// A broadcast as its member read it.
pub struct Broadcast {
    pub id: String,
    pub authors_bytes: Vec<u8>,
}

impl SimulatedMembers {
    pub fn new(room: ActorDocument, rng: &mut Rng) -> Self {
        let person =
            |address: &str| Participant::new(url(&format!("https://{address}")), address, &[7; 32]).unwrap();
        let mut members = Self {
            people: PEOPLE.map(person).into(),
            failure_rates: vec![(0, 0); PEOPLE.len()],
            slow_rates: vec![0; PEOPLE.len()],
            room,
            room_is_down: false,
        };
        (0..PEOPLE.len()).for_each(|person| members.change_failure_rates(person, rng));
        members
    }

    pub fn change_failure_rates(&mut self, person: usize, rng: &mut Rng) {
        self.failure_rates[person] =
            rng.choice([(0, 0), (10, 0), (7, 1), (5, 0), (3, 3), (0, 9), (0, 10), (0, 10)]).unwrap();
        self.slow_rates[person] = rng.choice([0, 0, 0, 3, 10]).unwrap();
    }

    pub fn document(&self, of: &ParticipantUrl) -> Response {
        match self.people.iter().find(|person| person.url == *of) {
            Some(person) => response(200, &person.document().to_json()),
            None if self.room_is_down => response(503, ""),
            None => response(200, &self.room.to_json()),
        }
    }

    /// Fails unless the room has signed this for this member, just now.
    pub fn read(&self, to: &ParticipantUrl, request: &Request, now: Timestamp) -> Broadcast {
        let signature = request.headers[SIGNATURE_HEADER].to_str().unwrap().parse().unwrap();
        let addressed = Envelope::parse(&request.body)
            .unwrap()
            .addressed_to(to, signature, now, UrlPolicy::Public)
            .unwrap();
        let verified = addressed.verify(&self.room).unwrap();
        let Payload::Broadcast(wrapped) = verified.payload() else {
            panic!("{to} was sent something else than a broadcast")
        };
        Broadcast { id: verified.id().to_owned(), authors_bytes: wrapped.envelope.clone() }
    }

    pub fn delay(&self, to: &ParticipantUrl, answer: &Result<Response, Fault>, rng: &mut Rng) -> Duration {
        match answer {
            Err(Fault::Timeout) => POST_TIMEOUT,
            _ if rng.u8(..10) < self.slow_rates[self.person_at(to)] => {
                Duration::from_millis(rng.u64(2_000..9_000))
            }
            _ => Duration::ZERO,
        }
    }

    fn person_at(&self, url: &ParticipantUrl) -> usize {
        self.people.iter().position(|person| person.url == *url).unwrap()
    }

    /// The answer, and what the protocol says that it means.
    pub fn answer(&self, to: &ParticipantUrl, rng: &mut Rng) -> (Result<Response, Fault>, AnswerKind) {
        let plain = |status, code: Option<Code>| {
            Ok(response(status, &code.map(|code| Refusal::new(code, "").body()).unwrap_or_default()))
        };
        if self.room_is_down {
            return (plain(401, Some(Code::UnknownKey)), AnswerKind::Unverified);
        }
        let (permanent, transient) = self.failure_rates[self.person_at(to)];
        let choices = match rng.u8(..10) {
            roll if roll < permanent => vec![
                (plain(404, None), AnswerKind::Permanent),
                (plain(410, None), AnswerKind::Permanent),
                (plain(421, Some(Code::WrongRecipient)), AnswerKind::Permanent),
                (plain(401, Some(Code::BadSignature)), AnswerKind::Unverified),
            ],
            roll if roll < permanent + transient => {
                let mut busy = response(429, "");
                busy.headers.insert("retry-after", rng.u64(..2000).into());
                [plain(503, None), Ok(busy), Err(Fault::Connect), Err(Fault::Timeout)]
                    .map(|answer| (answer, AnswerKind::Transient))
                    .into()
            }
            _ if rng.u8(..20) == 0 => vec![(plain(403, Some(Code::Forbidden)), AnswerKind::Other)],
            _ => {
                vec![
                    (plain(204, None), AnswerKind::Success),
                    (plain(409, Some(Code::DuplicateId)), AnswerKind::Success),
                ]
            }
        };
        rng.choice(choices).unwrap()
    }
}
