//! An order for a long sweep in which bounds fall before most pairs are tested.

/// Each round multiplies the points seen by this.
const GROWTH: usize = 4;

/// Deals the points into growing rounds, of which the first has at most `first`.
///
/// The rounds up to any one are a fair sample. It is spread evenly over the list, since points that arrived together may
/// all be far from a query. It keeps no fixed stride, since sources may take turns.
pub(super) fn rounds(points: &[u32], first: usize) -> Vec<Vec<u32>> {
    let (mut rounds, mut round) = (Vec::new(), points.to_vec());
    while round.len() > first {
        let mut sample = Vec::with_capacity(round.len() / GROWTH + 1);
        for (index, chunk) in round.chunks_mut(GROWTH).enumerate() {
            // Multiples of the golden ratio fall into no period.
            let fraction = (index as u32).wrapping_mul(0x9e37_79b9) >> 16;
            chunk.swap(0, (fraction as usize * chunk.len()) >> 16);
            sample.push(chunk[0]);
        }
        let mut places = (0..GROWTH).cycle();
        round.retain(|_| places.next() != Some(0));
        rounds.push(std::mem::replace(&mut round, sample));
    }
    rounds.push(round);
    rounds.reverse();
    rounds
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_point_comes_once() {
        for count in [1, 8, 9, 33, 1000] {
            let rounds = rounds(&(0..count).collect::<Vec<_>>(), 8);
            let mut all = rounds.concat();
            all.sort_unstable();
            assert!(rounds[0].len() <= 8 && all.into_iter().eq(0..count), "{count}");
        }
    }

    #[test]
    fn sources_that_take_turns_all_have_their_share_of_a_sample() {
        let first = &rounds(&(0..65_536).collect::<Vec<_>>(), 4096)[0];
        for sources in 2..=16 {
            let shares = (0..sources).map(|source| first.iter().filter(|&point| point % sources == source).count());
            assert!(shares.max().unwrap() * (sources as usize) < 3 * first.len() / 2, "{sources}");
        }
    }
}
