//! Picks the frames that tell a site's callers apart, so that a report need not show whole stacks.

use super::{Code, StackFrame};
use std::collections::HashMap;

impl Code {
    /// For each of `paths`, the indices of the frames worth showing, innermost first. Reports lead with the first.
    ///
    /// Going outwards from the site, a frame is kept if other paths that were the same until then have another frame
    /// there. So the layers of a wrapper, which all its callers share, are passed over. A path through Python starts
    /// at its innermost line of Python. One that nothing sets apart has just the frame at which it starts.
    /// Where the first has no name, a caller of it that has one goes before it.
    pub fn telling_frames(&self) -> Vec<Vec<u32>> {
        let is_python = |frame: &u32| self.frames.get(*frame as usize).is_some_and(|frame: &StackFrame| frame.python);
        let stacks: Vec<Vec<u32>> = (self.paths.iter())
            .map(|path| {
                let mut frames: Vec<u32> = self.frames_from(path.node).collect();
                frames.drain(..frames.iter().position(is_python).unwrap_or(0));
                frames
            })
            .collect();

        // A tree that grows outwards from each site: a branch is known by the one before it and its frame.
        let mut branches = HashMap::<(usize, u32), usize>::new();
        let mut roots = HashMap::<(u32, Option<u32>), usize>::new();
        let mut forks: Vec<u32> = Vec::new();
        let mut steps = |site: u32, frames: &[u32], forks: &mut Vec<u32>| -> Vec<usize> {
            let new = |forks: &mut Vec<u32>| {
                forks.push(0);
                forks.len() - 1
            };
            let mut at = *roots.entry((site, frames.first().copied())).or_insert_with(|| new(forks));
            let step = |&frame: &u32| {
                let from = at;
                at = *branches.entry((from, frame)).or_insert_with(|| {
                    forks[from] += 1;
                    new(forks)
                });
                from
            };
            frames.iter().map(step).collect()
        };
        let taken: Vec<Vec<usize>> =
            self.paths.iter().zip(&stacks).map(|(path, frames)| steps(path.site, frames, &mut forks)).collect();

        let telling = |(frames, taken): (&Vec<u32>, Vec<usize>)| {
            let at_forks = frames.iter().zip(taken).filter(|&(_, from)| forks[from] > 1).map(|(&frame, _)| frame);
            let mut kept: Vec<u32> = at_forks.collect();
            if let Some(&first) = frames.first().filter(|first| kept.is_empty() || is_python(first)) {
                kept.insert(0, first);
            }
            if let Some(named) = kept.first().and_then(|&lead| self.named_above(lead, frames)) {
                kept.retain(|&frame| frame != named);
                kept.insert(0, named);
            }
            kept
        };
        stacks.iter().zip(taken).map(telling).collect()
    }

    /// For a frame without a name, the nearest caller in its module that has one: a stripped library still names the
    /// functions that it exports.
    fn named_above(&self, lead: u32, frames: &[u32]) -> Option<u32> {
        let place = |frame: u32| self.frames.get(frame as usize).map(|frame| &frame.location);
        let module = &place(lead).filter(|lead| lead.function.is_none())?.module;
        let above = frames.iter().copied().skip_while(|&frame| frame != lead);
        let mut in_module = above.take_while(|&frame| place(frame).is_some_and(|place| place.module == *module));
        in_module.find(|&frame| place(frame).is_some_and(|place| place.function.is_some()))
    }
}

#[cfg(test)]
mod tests {
    use crate::model::{CallPath, CallerNode, Code, StackFrame};

    /// Paths of one site, innermost frame first. Frames from 20 up are Python's, and only frame 10 has a name.
    fn telling(stacks: &[&[u32]]) -> Vec<Vec<u32>> {
        let frames = (0..30).map(|index| StackFrame { python: index >= 20, ..StackFrame::default() }).collect();
        let mut code = Code { frames, ..Code::default() };
        code.frames[10].location.function = Some("VecNorm".into());
        for stack in stacks {
            let node = stack.iter().rev().fold(None, |caller, &frame| {
                code.nodes.push(CallerNode { caller, frame });
                Some(code.nodes.len() as u32 - 1)
            });
            code.paths.push(CallPath { node: node.unwrap(), ..CallPath::default() });
        }
        code.telling_frames()
    }

    #[test]
    fn layers_that_all_callers_share_are_passed_over() {
        assert_eq!(telling(&[&[0, 1, 2, 9], &[0, 1, 3, 4, 9], &[0, 1, 3, 5, 9]]), [vec![2], vec![3, 4], vec![3, 5]]);
    }

    #[test]
    fn a_site_with_one_caller_leads_with_itself() {
        assert_eq!(telling(&[&[0, 1, 2], &[0]]), [[0], [0]]);
    }

    #[test]
    fn a_frame_without_a_name_is_led_by_a_caller_that_has_one() {
        assert_eq!(telling(&[&[0, 1, 10, 2], &[0, 3, 2]]), [vec![10, 1], vec![3]]);
    }

    #[test]
    fn a_path_through_python_leads_with_its_line() {
        assert_eq!(
            telling(&[&[0, 1, 20, 22], &[0, 2, 21, 23], &[0, 2, 21, 24]]),
            [vec![20], vec![21, 23], vec![21, 24]]
        );
    }
}
