//! Certificates that follow their files. One thread looks after all those of a process.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use rustls::CertificateError::{Expired, ExpiredContext, Revoked};

use crate::files::Stamp;
use crate::material::{Material, Membership, Own};
use crate::trust::Trust;
use crate::{Expiry, FileError, Files, Peer, Template};

/// Files are read once they have been the same for two looks, so that one which is being written is left alone.
const LOOK_EVERY: Duration = Duration::from_millis(250);
/// Time alone mends some failures, such as a certificate that is not valid yet.
const RETRY_EVERY: Duration = Duration::from_secs(10);
const REMIND_EVERY: Duration = Duration::from_secs(24 * 3600);

/// The thread runs while this has any.
static LIVE: Mutex<Vec<Weak<Shared>>> = Mutex::new(Vec::new());

/// What one end of a connection needs for TLS. Clones are equal, and share everything.
#[derive(Clone)]
pub struct Tls(Arc<Shared>);

struct Shared {
    files: Files,
    member: Option<Membership>,
    /// Counts changes to the CAs and lists, so that a connection can tell cheaply when to check its peer again.
    generation: AtomicU64,
    state: Mutex<State>,
}

struct State {
    material: Arc<Material>,
    /// The files when they were last read, and when they were last looked at.
    read: Stamp,
    seen: Stamp,
    read_at: Instant,
    /// Why some of what the files hold is not in use.
    trouble: Option<FileError>,
    logged: (Vec<String>, Instant),
}

impl Tls {
    /// Clients of one process that name the same files share one reading of them.
    pub fn for_client(files: Files) -> Result<Self, FileError> {
        let stamp = files.stamp();
        let is_same = |shared: &Arc<Shared>| {
            let state = shared.state.lock();
            shared.member.is_none() && shared.files == files && state.read == stamp && state.trouble.is_none()
        };
        let known = LIVE.lock().iter().filter_map(Weak::upgrade).find(is_same);
        known.map_or_else(|| Self::load(files, None), |shared| Ok(Self(shared)))
    }

    /// Fails unless the certificate is this queue manager's, and one that its other members would take.
    pub fn for_member(files: Files, queue_manager: &str, template: Template) -> Result<Self, FileError> {
        if files.certificate.is_none() || files.ca.is_none() {
            return Err(FileError("TLS needs --tls-cert, --tls-key and --tls-ca; `keelmq init` makes them".into()));
        }
        Self::load(files, Some(Membership { queue_manager: queue_manager.into(), template }))
    }

    fn load(files: Files, member: Option<Membership>) -> Result<Self, FileError> {
        let stamp = files.stamp();
        let (trust, own) = (Trust::load(&files)?, Own::load(&files, member.as_ref())?);
        if let Some(own) = own.as_ref().filter(|_| member.is_some()) {
            own.verify(&trust).map_err(|error| own.blame(&error))?;
        }
        let (material, now) = (Arc::new(Material::new(Arc::new(trust), own.map(Arc::new))?), Instant::now());
        let logged = (Vec::new(), now);
        let state = State { material, read: stamp.clone(), seen: stamp, read_at: now, trouble: None, logged };
        let shared = Arc::new(Shared { files, member, generation: AtomicU64::new(0), state: Mutex::new(state) });
        let mut live = LIVE.lock();
        if live.is_empty() {
            let thread = std::thread::Builder::new().name("certificates".into()).spawn(look_after_all);
            thread.map_err(|error| FileError(format!("cannot start the thread that watches certificates: {error}")))?;
        }
        live.push(Arc::downgrade(&shared));
        Ok(Self(shared))
    }

    pub fn files(&self) -> &Files {
        &self.0.files
    }

    /// Whether this is a member, and `peer` another of the same queue manager.
    pub fn is_member(&self, peer: &Peer) -> bool {
        self.0.member.as_ref().is_some_and(|member| member.queue_manager == peer.queue_manager)
    }

    /// Of its own chain, the CAs and the revocation lists that are in use.
    pub fn expiries(&self) -> Vec<Expiry> {
        let material = self.material();
        material.own.iter().flat_map(|own| &own.expiries).chain(&material.trust.expiries).cloned().collect()
    }

    /// What an operator should see to. Each is logged too, when it arises and then daily.
    pub fn warnings(&self) -> Vec<String> {
        let now = SystemTime::now();
        let near = self.expiries().into_iter().filter(|expiry| expiry.is_near(now)).map(|expiry| expiry.to_string());
        let state = self.0.state.lock();
        let exposure = state.material.own.as_ref().and_then(|own| own.exposure.as_ref());
        state.trouble.iter().chain(exposure).map(ToString::to_string).chain(near).collect()
    }

    pub(crate) fn membership(&self) -> Option<&Membership> {
        self.0.member.as_ref()
    }

    pub(crate) fn material(&self) -> Arc<Material> {
        self.0.state.lock().material.clone()
    }

    /// Read it before [`Self::material`], so that the material is at least as new.
    pub(crate) fn generation(&self) -> u64 {
        self.0.generation.load(Ordering::Acquire)
    }

    pub(crate) fn look(&self) {
        let stamp = self.0.files.stamp();
        let mut state = self.0.state.lock();
        let is_settled = std::mem::replace(&mut state.seen, stamp.clone()) == stamp;
        let is_due = state.read != stamp || state.trouble.is_some() && state.read_at.elapsed() >= RETRY_EVERY;
        drop(state);
        if is_settled && is_due {
            self.reload(stamp);
        }
        let warnings = self.warnings();
        let mut state = self.0.state.lock();
        if state.logged.0 != warnings || state.logged.1.elapsed() >= REMIND_EVERY {
            state.logged = (warnings.clone(), Instant::now());
            drop(state);
            warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        }
    }

    fn reload(&self, stamp: Stamp) {
        let (material, trouble) = self.read_again(&self.material());
        if self.0.files.stamp() != stamp {
            return;
        }
        if trouble.is_none() {
            tracing::info!("the certificate files have changed, and are now in use");
        }
        let mut state = self.0.state.lock();
        if let Some(material) = material {
            let is_new_trust = material.trust.digest != state.material.trust.digest;
            state.material = Arc::new(material);
            self.0.generation.fetch_add(is_new_trust.into(), Ordering::Release);
        }
        (state.read, state.read_at, state.trouble) = (stamp, Instant::now(), trouble);
    }

    /// Takes as much of what is new as can be used: a bad certificate must not hold up a revocation, nor the reverse.
    fn read_again(&self, old: &Material) -> (Option<Material>, Option<FileError>) {
        let kept = |error: FileError| FileError(format!("{error} (what was read before stays in use)"));
        let (trust, own) = (Trust::load(&self.0.files), Own::load(&self.0.files, self.membership()));
        let mut trouble = trust.as_ref().err().or(own.as_ref().err()).cloned().map(kept);
        let trust = trust.map_or_else(|_| old.trust.clone(), Arc::new);
        let own = own.map_or_else(|_| old.own.clone(), |own| own.map(Arc::new));
        for (trust, own) in [(&trust, &own), (&trust, &old.own), (&old.trust, &own)] {
            if let Some(own) = own.as_ref().filter(|_| self.0.member.is_some())
                && let Err(error) = own.verify(trust)
            {
                // That its present certificate has had its day is no fault of the new CA or list.
                let is_over =
                    matches!(error, rustls::Error::InvalidCertificate(Revoked | Expired | ExpiredContext { .. }));
                let is_usable = is_over && old.own.as_ref().is_some_and(|old| old.is_same_as(own));
                trouble.get_or_insert_with(|| if is_usable { own.blame(&error) } else { kept(own.blame(&error)) });
                if !is_usable {
                    continue;
                }
            }
            return match Material::new(trust.clone(), own.clone()) {
                Ok(material) => (Some(material), trouble),
                Err(error) => (None, Some(kept(error))),
            };
        }
        (None, trouble)
    }
}

fn look_after_all() {
    loop {
        std::thread::sleep(LOOK_EVERY);
        let mut live = LIVE.lock();
        live.retain(|shared| shared.strong_count() > 0);
        if live.is_empty() {
            return;
        }
        let all: Vec<_> = live.iter().filter_map(Weak::upgrade).map(Tls).collect();
        drop(live);
        all.iter().for_each(Tls::look);
    }
}

impl PartialEq for Tls {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Tls {}

impl std::hash::Hash for Tls {
    fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
        Arc::as_ptr(&self.0).hash(hasher);
    }
}

impl fmt::Debug for Tls {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Tls").field(&self.0.files).finish()
    }
}
